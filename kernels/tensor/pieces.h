// How the CPU moves short rows. Its lanes go one by one, through memory, unless all 32 are neighbours. So one lane does
// the work alone: its addresses are uniform, and a piece is one plain vector load and store.
#pragma once

template <uint Width, typename Element>
void copy_piece(device Element* to, const device Element* from) {
  struct Piece {
    Element elements[Width];
  };
  const Piece piece = *reinterpret_cast<const device Piece*>(from);
  *reinterpret_cast<device Piece*>(to) = piece;
}

// Copies `length` elements, which need not be aligned, and are at least `Width`. The last two pieces may overlap.
template <uint Width, typename Element>
void copy_pieces(device Element* to, const device Element* from, uint length) {
#pragma clang loop unroll(disable)
  for (uint first = 0; first + Width < length; first += Width) copy_piece<Width>(to + first, from + first);
  copy_piece<Width>(to + (length - Width), from + (length - Width));
}
