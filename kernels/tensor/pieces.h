// How the CPU moves short rows. Its lanes go one by one unless all 32 are neighbours, so each takes a cache line.
#pragma once

// Copies `Width` elements, which need not be aligned, of the `left` that the row still has. If fewer than `Width` would
// remain, it copies those too.
template <uint Width, typename Element>
void copy_piece(device Element* to, const device Element* from, uint left) {
  struct Piece {
    Element elements[Width];
  };
  const Piece piece = *reinterpret_cast<const device Piece*>(from);
  *reinterpret_cast<device Piece*>(to) = piece;
  const uint rest = left - Width;
  if (rest == 0 || rest >= Width) return;
  const Piece last = *reinterpret_cast<const device Piece*>(from + rest);
  *reinterpret_cast<device Piece*>(to + rest) = last;
}
