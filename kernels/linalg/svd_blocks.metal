// The second stage of the SVD, for any size: rounds of block one-sided Jacobi. svd.h lists the macros.
//
// A threadgroup has two blocks of columns. It finds their products with each other, rotates that small matrix from
// both sides, and then applies all those rotations to the columns as one matrix product.
#include "jacobi.h"

// As in src/ops/linalg/svd.cpp.
constexpr constant int kBlock = 8;
constexpr constant int kBoth = 2 * kBlock;

// A column of the threadgroup's small matrix has the products, and then the rotations so far.
constexpr constant int kPitch = 2 * kBoth + 2;
// A SIMD group sums a square of the products at a time.
constexpr constant int kTile = FLOAT64 == 2 ? 1 : 4;
constexpr constant int kTiles = kBoth / kTile;
constexpr constant int kWidth = ON_CPU || FLOAT64 == 2 ? 1 : 2;
constexpr constant int kTimes = ON_CPU ? 1 : 2;
using Rows = Pack<Real, kWidth>;

// The threadgroups that share a matrix take one round in a launch. One alone can take whole sweeps.
struct Schedule {
  int slices;
  int sweeps;
  int first_round;
  int last_round;
  int is_first_sweep;
};

// The two blocks in device memory.
struct Panel {
  device Rows* first;
  device Rows* second;
  Index height;
};

inline device Rows* column_of(Panel panel, int column) {
  return (column < kBlock ? panel.first : panel.second) + (column % kBlock) * panel.height;
}

inline void sum_tile(Panel panel, Index upper_height, int left, int right, threadgroup Real* small, int lane) {
  device const Rows* xs = column_of(panel, left) + lane;
  device const Rows* ys = column_of(panel, right) + lane;
  Real sums[kTile * kTile];
#pragma unroll
  for (int i = 0; i < kTile * kTile; ++i) sums[i] = Real(0);
  UNROLLED(kTimes)
  for (Index row = 0; row < upper_height; row += 32) {
    Rows x[kTile];
    Rows y[kTile];
#pragma unroll
    for (int i = 0; i < kTile; ++i) {
      x[i] = xs[i * panel.height + row];
      y[i] = ys[i * panel.height + row];
    }
#pragma unroll
    for (int i = 0; i < kTile * kTile; ++i) {
#pragma unroll
      for (int k = 0; k < kWidth; ++k) sums[i] = fma(x[i / kTile].elements[k], y[i % kTile].elements[k], sums[i]);
    }
  }

  // Each step halves the sums that a lane keeps, until lane i has sum i.
#pragma unroll
  for (int kept = kTile * kTile / 2; kept > 0; kept /= 2) {
    const bool is_upper = (lane & kept) != 0;
#pragma unroll
    for (int i = 0; i < kTile * kTile / 2; ++i) {
      if (i >= kept) break;
      const Real lower = sums[i];
      const Real upper = sums[i + kept];
      sums[i] = (is_upper ? upper : lower) + simd_shuffle_xor(is_upper ? lower : upper, ushort(kept));
    }
  }
  Real sum = sums[0];
  UNROLLED(1)
  for (ushort step = kTile * kTile; step < 32; step *= 2) sum = sum + simd_shuffle_xor(sum, step);
  if (lane >= kTile * kTile) return;
  small[(left + lane / kTile) * kPitch + right + lane % kTile] = sum;
  if (left != right) small[(right + lane % kTile) * kPitch + left + lane / kTile] = sum;
}

// The tiles on and above the diagonal are numbered by joining each row of them to the one as far from the end.
inline void sum_products(Panel panel, Index upper_height, threadgroup Real* small, int simd_group, int lane) {
  for (int tile = simd_group; tile < kTiles * (kTiles + 1) / 2; tile += THREADS / 32) {
    const int row = tile / (kTiles + 1);
    const int place = row + tile % (kTiles + 1);
    const int left = place < kTiles ? row : kTiles - 1 - row;
    const int right = place < kTiles ? place : place - 1 - row;
    sum_tile(panel, upper_height, left * kTile, right * kTile, small, lane);
  }
}

inline float slant_of(threadgroup const Real* small, int x, int y) {
  return squared_cosine(small[x * kPitch + x], small[y * kPitch + y], small[x * kPitch + y]);
}

// Columns of one block meet only in a sweep's first round.
inline int2 pair_in_step(bool is_first_round, int step, int pair) {
  return is_first_round ? pair_in_round(kBoth, step, pair) : int2(pair, kBlock + (pair + step) % kBlock);
}

inline void rotate_small(threadgroup Real* small, threadgroup Rotation* rotations, bool is_first_round,
                         float rotates_above, int local) {
  for (int step = 0; step < (is_first_round ? kBoth - 1 : kBlock); ++step) {
    if (local < kBlock) {
      const int2 pair = pair_in_step(is_first_round, step, local);
      const Rotation rotation = rotation_for(small[pair.x * kPitch + pair.x], small[pair.y * kPitch + pair.y],
                                             small[pair.x * kPitch + pair.y]);
      const bool rotates = slant_of(small, pair.x, pair.y) > rotates_above;
      rotations[local] = Rotation{rotates ? rotation.cosine : Real(1), rotates ? rotation.sine : Real(0)};
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);

    // A thread has two rows of two columns. The rows of the products are rotated as well.
    UNROLLED(1)
    for (int first = 0; first < kBlock * kBoth; first += THREADS) {
      const int across = (first + local) % kBlock;
      const int down = (first + local) / kBlock;
      if (down >= kBoth) continue;
      const int2 columns = pair_in_step(is_first_round, step, across) * kPitch;
      const int2 rows = down < kBlock ? pair_in_step(is_first_round, step, down) : int2(2 * down, 2 * down + 1);
      Real cells[4] = {small[columns.x + rows.x], small[columns.y + rows.x], small[columns.x + rows.y],
                       small[columns.y + rows.y]};
      UNROLLED(4)
      for (int i = 0; i < 4; ++i) {
        if (i >= 2 && down >= kBlock) break;
        const int x = i < 2 ? 2 * i : i - 2;
        rotate_pair(rotations[i < 2 ? across : down], cells[x], cells[i < 2 ? x + 1 : x + 2]);
      }
      small[columns.x + rows.x] = cells[0];
      small[columns.y + rows.x] = cells[1];
      small[columns.x + rows.y] = cells[2];
      small[columns.y + rows.y] = cells[3];
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
}

// `small` holds the rotations less the identity. Near convergence those terms are tiny, so an element is rounded once.
inline void apply_rotations(Panel panel, threadgroup const Real* small, int local) {
  for (Index first = local / 32 * 32; first < panel.height; first += THREADS) {
    const Index row = first + local % 32;
    Rows old[kBoth];
#pragma unroll
    for (int i = 0; i < kBoth; ++i) old[i] = column_of(panel, i)[row];
    // If this were wholly unrolled, all the weights would be kept in registers, which cannot hold them.
    UNROLLED(kTimes)
    for (int column = 0; column < kBoth; ++column) {
      const Rows own = column_of(panel, column)[row];
      Rows sum;
#pragma unroll
      for (int k = 0; k < kWidth; ++k) sum.elements[k] = Real(0);
      UNROLLED(16)
      for (int i = 0; i < kBoth; ++i) {
        const Real weight = small[column * kPitch + kBoth + i];
#pragma unroll
        for (int k = 0; k < kWidth; ++k) sum.elements[k] = fma(old[i].elements[k], weight, sum.elements[k]);
      }
#pragma unroll
      for (int k = 0; k < kWidth; ++k) sum.elements[k] = sum.elements[k] + own.elements[k];
      column_of(panel, column)[row] = sum;
    }
  }
}

// What a threadgroup finds of its columns' products.
constexpr constant int kWorthRotating = 1;
constexpr constant int kUnsettled = 2;

// Also starts the rotations as the identity.
inline int judge_products(threadgroup Real* small, threadgroup int* votes, bool is_first_round, constant Sizes& sizes,
                          int local) {
  float worst = 0.0f;
  UNROLLED(1)
  for (int first = 0; first < kBoth * kBoth; first += THREADS) {
    const int column = (first + local) / kBoth;
    const int row = (first + local) % kBoth;
    if (column >= kBoth) continue;
    small[column * kPitch + kBoth + row] = row == column ? Real(1) : Real(0);
    const bool meets = is_first_round ? row < column : row < kBlock && column >= kBlock;
    if (meets) worst = max(worst, slant_of(small, column, row));
  }
  worst = simd_max(worst);
  const int vote =
      (worst > sizes.rotates_above ? kWorthRotating : 0) | (worst > sizes.unsettled_above ? kUnsettled : 0);
  if (local % 32 == 0) votes[local / 32] = vote;
  threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
  int verdict = 0;
  for (int i = 0; i < THREADS / 32; ++i) verdict |= votes[i];
  return verdict;
}

// The flags say whether the sweep before this launch, and the last in it, found columns that were not orthogonal.
kernel void svd_blocks(device Rows* rotated, device const int* was_unsettled, device atomic_int* unsettled,
                       constant Sizes& sizes, constant Schedule& schedule, uint3 group [[threadgroup_position_in_grid]],
                       uint thread_index [[thread_index_in_threadgroup]],
                       uint simd_group [[simdgroup_index_in_threadgroup]]) {
  threadgroup Real small[kBoth * kPitch];
  threadgroup Rotation rotations[kBlock];
  threadgroup int votes[THREADS / 32];
  const int local = int(thread_index);
  const Index matrix = flat_group(group) / schedule.slices;
  if (matrix >= Index(sizes.matrices) || (schedule.is_first_sweep == 0 && was_unsettled[matrix] == 0)) return;
  const int blocks = int(sizes.padded_columns / kBlock);
  const Index height = Index(sizes.height) / kWidth;
  rotated += matrix * blocks * kBlock * height;

  int found = kUnsettled;
  for (int sweep = 0; sweep < schedule.sweeps && found >= kUnsettled; ++sweep) {
    found = 0;
    for (int round = schedule.first_round; round < schedule.last_round; ++round) {
      for (int pair = int(flat_group(group) % schedule.slices); pair < blocks / 2; pair += schedule.slices) {
        const int2 two = pair_in_round(blocks, round, pair);
        const Panel panel = {rotated + two.x * kBlock * height, rotated + two.y * kBlock * height, height};
        sum_products(panel, Index(sizes.upper_height) / kWidth, small, int(simd_group), local % 32);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        const int verdict = judge_products(small, votes, round == 0, sizes, local);
        found |= verdict;
        if (verdict == 0) continue;

        rotate_small(small, rotations, round == 0, sizes.rotates_above, local);
        if (local < kBoth) small[local * kPitch + kBoth + local] -= Real(1);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        apply_rotations(panel, small, local);
        threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
      }
    }
  }
  if (found >= kUnsettled && local == 0) atomic_store_explicit(unsettled + matrix, 1, memory_order_relaxed);
}
