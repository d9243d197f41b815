// The second stage of the SVD, for a matrix that fits in threadgroup memory: all the sweeps of one-sided Jacobi.
// A team has one pair of columns at a time. Besides those of svd.h, the macros are:
//
//   ORDER  the most columns: a multiple of LANES
#include "jacobi.h"

#ifndef ORDER
#define ORDER 32
#endif

constexpr constant int kRun = ORDER / LANES;
// The padding puts neighbouring teams in different banks.
constexpr constant int kPitch = 2 * ORDER + 4;

// `unsettled` is left set for a matrix that needs more sweeps.
kernel void svd_small(device Real* rotated, device int* unsettled, constant Sizes& sizes, constant long& sweeps,
                      uint3 group [[threadgroup_position_in_grid]], uint local [[thread_index_in_threadgroup]]) {
  threadgroup Real held[ORDER * kPitch];
  threadgroup int votes[THREADS / 32];
  const Index matrix = flat_group(group);
  if (matrix >= Index(sizes.matrices)) return;
  const int count = int(sizes.padded_columns);
  const int height = int(sizes.height);
  const int lane = int(local % LANES);
  rotated += matrix * count * height;

  for (int column = int(local / 32); column < count; column += THREADS / 32) {
    for (int row = int(local % 32); row < height; row += 32)
      held[column * kPitch + row] = rotated[column * height + row];
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  int is_unsettled = 1;
  for (long sweep = 0; sweep < sweeps && is_unsettled != 0; ++sweep) {
    float worst = 0.0f;
    for (int round = 0; round < count - 1; ++round) {
      for (int first = 0; first < count / 2; first += kTeams) {
        const int pair = first + int(local / LANES);
        const bool is_live = kTeams == 1 || pair < count / 2;
        const int2 columns = pair_in_round(count, round, pair);
        const int x_at = columns.x * kPitch + lane;
        const int y_at = columns.y * kPitch + lane;

        Real x[kRun];
        Real y[kRun];
        Real products[3] = {Real(0), Real(0), Real(0)};
        if (is_live) {
#pragma unroll
          for (int i = 0; i < kRun; ++i) {
            x[i] = held[x_at + i * LANES];
            y[i] = held[y_at + i * LANES];
            products[0] = fma(x[i], x[i], products[0]);
            products[1] = fma(y[i], y[i], products[1]);
            products[2] = fma(x[i], y[i], products[2]);
          }
        }
        UNROLLED(3)
        for (int i = 0; i < 3; ++i) products[i] = over_team<Sum>(products[i], held, local);
        const float slant = squared_cosine(products[0], products[1], products[2]);
        if (!(slant > sizes.rotates_above)) continue;
        worst = max(worst, slant);

        const Rotation rotation = rotation_for(products[0], products[1], products[2]);
        UNROLLED(2)
        for (int top = 0; top < 2 * ORDER; top += ORDER) {
          if (top >= height) break;
#pragma unroll
          for (int i = 0; i < kRun; ++i) {
            Real a = top == 0 ? x[i] : Real(held[x_at + top + i * LANES]);
            Real b = top == 0 ? y[i] : Real(held[y_at + top + i * LANES]);
            rotate_pair(rotation, a, b);
            held[x_at + top + i * LANES] = a;
            held[y_at + top + i * LANES] = b;
          }
        }
      }
      threadgroup_barrier(mem_flags::mem_threadgroup);
    }

    const bool vote = simd_any(worst > sizes.unsettled_above);
    if (local % 32 == 0) votes[local / 32] = int(vote);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    is_unsettled = 0;
    for (int i = 0; i < THREADS / 32; ++i) is_unsettled |= votes[i];
  }

  for (int column = int(local / 32); column < count; column += THREADS / 32) {
    for (int row = int(local % 32); row < height; row += 32)
      rotated[column * height + row] = held[column * kPitch + row];
  }
  if (local == 0) unsettled[matrix] = is_unsettled;
}
