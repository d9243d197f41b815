// Reads through an array of indices. The walk's operands are the output, the input and the indices.
//
//   ELEMENT  a word of the size that moves
//   INDEX    the indices' type
//   PIECE    elements that `gather_short_rows` moves at once
#include "../ops/bad_index.h"
#include "../tensor/pieces.h"
#include "walk.h"

#ifndef ELEMENT
#define ELEMENT uint4
#define INDEX long
#endif
#ifndef PIECE
#define PIECE 4
#endif

using T = ELEMENT;
using I = INDEX;

// The input's axis that the indices run along.
struct Indexed {
  long extent;
  long stride;
};

kernel void gather(device T* output, const device T* input, const device I* indices, constant Walk& walk,
                   constant Indexed& indexed, device BadIndex& note, constant uint& site,
                   uint3 group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
                   uint lane [[thread_index_in_simdgroup]]) {
  const Walker walker(group, simd, lane);
  if (!walker.place(walk, 0).exists) return;

  // Each kind of load is issued for the whole run before any result is needed.
  constexpr bool kOneIndex = !FLAT && (ZERO & 4) != 0;
  I chosen[RUN] = {};
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const Place place = walker.place(walk, i);
    if (kOneIndex && i > 0) {
      chosen[i] = chosen[0];
    } else if (i == 0 || place.exists) {
      chosen[i] = indices[offset_in(walk, 2, place)];
    }
  }
  T values[RUN] = {};
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const Place place = walker.place(walk, i);
    if (place.exists && ulong(chosen[i]) < ulong(indexed.extent)) {
      values[i] = input[offset_in(walk, 1, place) + (Index(chosen[i]) * Index(indexed.stride))];
    }
  }
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const Place place = walker.place(walk, i);
    if (place.exists) output[offset_in(walk, 0, place)] = values[i];
  }
#pragma unroll
  for (int i = 0; i < (kOneIndex ? 1 : RUN); ++i) {
    if (ulong(chosen[i]) >= ulong(indexed.extent)) report_bad_index(note, site, chosen[i], indexed.extent);
  }
}

// For dense rows of `row` elements that each have one index. The walk leaves their axis out.
kernel void gather_short_rows(device T* output, const device T* input, const device I* indices, constant Walk& walk,
                              constant Indexed& indexed, constant long& row, device BadIndex& note, constant uint& site,
                              uint3 group [[threadgroup_position_in_grid]],
                              uint simd [[simdgroup_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
  if (lane != 0) return;
#pragma clang loop unroll(disable)
  for (uint turn = 0; turn < 32; ++turn) {
    const Place place = Walker(group, simd, turn).place(walk, 0);
    if (!place.exists) return;
    const I chosen = indices[offset_in(walk, 2, place)];
    if (ulong(chosen) < ulong(indexed.extent)) {
      const Index source = offset_in(walk, 1, place) + (Index(chosen) * Index(indexed.stride));
      copy_pieces<PIECE>(output + offset_in(walk, 0, place), input + source, uint(row));
    } else {
      report_bad_index(note, site, chosen, indexed.extent);
    }
  }
}

// The walk's second operand is the class of each position.
kernel void one_hot(device long* output, const device I* indices, constant Walk& walk, constant Indexed& indexed,
                    device BadIndex& note, constant uint& site, uint3 group [[threadgroup_position_in_grid]],
                    uint simd [[simdgroup_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
  const Walker walker(group, simd, lane);
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    const Place place = walker.place(walk, i);
    if (!place.exists) continue;
    const long chosen = indices[offset_in(walk, 2, place)];
    output[offset_in(walk, 0, place)] = chosen == offset_in(walk, 1, place);
    if (ulong(chosen) >= ulong(indexed.extent)) report_bad_index(note, site, chosen, indexed.extent);
  }
}
