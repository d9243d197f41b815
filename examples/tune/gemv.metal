// y = x times the transpose of w, for one row x of k halves and an n-by-k w: a linear layer that decodes one token.
// gemv.json sweeps these macros, and the size of the threadgroup:
//
//   TEAM   threads that share rows. Under 32, a SIMD group has several teams; over 32, a team has several SIMD groups
//   ROWS   to a team
//   LOADS  pieces of each row that a thread asks for before it uses any
#include <metal_stdlib>
using namespace metal;

#ifndef TEAM
#define TEAM 64
#define ROWS 1
#define LOADS 2
#endif

// What one load fetches, so k must be a multiple of 8.
struct alignas(16) Piece {
  half4 low, high;
};

inline float dot(Piece a, Piece b) { return dot(float4(a.low), float4(b.low)) + dot(float4(a.high), float4(b.high)); }

kernel void gemv(device const half* x, device const half* w, device half* y, constant uint& n, constant uint& k,
                 uint position [[thread_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
                 uint lane [[thread_index_in_simdgroup]]) {
  const uint member = position % TEAM;
  const uint first_row = position / TEAM * ROWS;
  const uint pieces = k / 8;
  device const Piece* x_pieces = reinterpret_cast<device const Piece*>(x);
  device const Piece* w_pieces = reinterpret_cast<device const Piece*>(w);

  float totals[ROWS] = {};
  for (uint start = member; start < pieces; start += TEAM * LOADS) {
    // Indices are clamped, so that no load waits behind a branch.
    Piece xs[LOADS], ws[ROWS][LOADS];
    for (uint i = 0; i < LOADS; ++i) {
      const uint piece = min(start + i * TEAM, pieces - 1);
      for (uint r = 0; r < ROWS; ++r) ws[r][i] = w_pieces[ulong(min(first_row + r, n - 1)) * pieces + piece];
      xs[i] = x_pieces[piece];
    }
    for (uint r = 0; r < ROWS; ++r) {
      for (uint i = 0; i < LOADS; ++i) totals[r] += select(0.0f, dot(xs[i], ws[r][i]), start + i * TEAM < pieces);
    }
  }

  threadgroup float by_simd[ROWS][32];
  for (uint r = 0; r < ROWS; ++r) {
    for (ushort step = 1; step < min(TEAM, 32); step *= 2) totals[r] += simd_shuffle_xor(totals[r], step);
    if (TEAM > 32 && lane == 0) by_simd[r][simd] = totals[r];
  }
  if (TEAM > 32) threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint r = 0; r < ROWS; ++r) {
    if (member != 0 || first_row + r >= n) return;
    for (uint other = 1; other < TEAM / 32; ++other) totals[r] += by_simd[r][simd + other];
    y[first_row + r] = half(totals[r]);
  }
}
