// A product on Hopper's tensor cores, in the native dialect.
//
// Each threadgroup stays on its multiprocessor, and takes one tile of the result after another. One thread loads the
// factors into a ring of stages, and runs on into the next tile while the teams finish theirs.
//
//   TEAMS, COLUMNS       a threadgroup's tile is 64 TEAMS x COLUMNS
//   CLUSTER              threadgroups, one below the other, that share the loading of b
//   STAGES               in the ring
//   A_ALONG_K, B_ALONG_K whether the factor is dense along the inner dimension
//   WINDOWS              whether a's rows are the windows of a convolution
//   BOXED_OUTPUT         whether `out_map` describes the result
//   ADDEND               0 for none, 1 for a bias that is one row, 2 for any
#ifndef TEAMS
#define ELEMENT half
#define SUM float
#define OUT half
#define ACTIVATION
#define BATCHED 0
#define TEAMS 2
#define COLUMNS 256
#define CLUSTER 2
#define STAGES 4
#define A_ALONG_K 1
#define B_ALONG_K 0
#define WINDOWS 0
#define BOXED_OUTPUT 1
#define ADDEND 0
#endif

#include "product.h"

#include <metalloid/hopper.h>

using namespace metalloid::hopper;
using T = ELEMENT;

constant constexpr int kTileColumns = COLUMNS / 64;
constant constexpr int kSimdGroups = 4 * TEAMS;

// As in src/ops/matmul/hopper.cpp.
struct Schedule {
  int clusters;
  int tiles_down;
  // Tiles are taken column by column within bands this many high, so that those in work share their factors in L2.
  int band;
  // For a, b and the result, and for each of the batch's two axes: 0 if the matrix is shared along it, and else 1.
  int batch_steps[3][2];
  // Of a convolution.
  int2 stride, padding, dilation;
  Divisor output_width, output_height, taps_across, channel_steps;
};

struct Stage {
  Tile<T> a[TEAMS];
  Tile<T> b[kTileColumns];
};

struct Ring {
  uint stage = 0;
  uint parity = 0;

  void advance() {
    if (++stage < STAGES) return;
    stage = 0;
    parity ^= 1;
  }
};

// Where a threadgroup's tile of a job lies.
struct Place {
  int row, column;
  int2 batch;

  int4 box(int x, int y, constant int* steps) const { return int4(x, y, batch.x * steps[0], batch.y * steps[1]); }
};

inline Place place_of(constant Product& product, constant Schedule& schedule, Index number) {
  const uint tile = uint(split_off(number, product.tiles));
  const uint band_tiles = schedule.band * uint(product.tiles_across.value);
  const uint top = tile / band_tiles * schedule.band;
  const uint height = min(uint(schedule.band), schedule.tiles_down - top);
  const uint down = top + (tile % band_tiles % height);
  Place place = {int((down * CLUSTER + (CLUSTER > 1 ? index_in_cluster() : 0)) * 64 * TEAMS),
                 int(tile % band_tiles / height * COLUMNS), int2(0)};
  if (BATCHED) {
    number = quotient(number, product.parts);
    place.batch.x = int(split_off(number, product.batch[0].extent));
    place.batch.y = int(number);
  }
  return place;
}

// The first pixel of a window, with no channel yet.
inline int4 window_of(constant Schedule& schedule, Index row) {
  const int x = int(split_off(row, schedule.output_width));
  const int y = int(split_off(row, schedule.output_height));
  return int4(0, int2(x, y) * schedule.stride - schedule.padding, int(row));
}

inline void load_tiles(constant Product& product, constant Schedule& schedule, constant TensorMap& a_map,
                       constant TensorMap& b_map, threadgroup Stage* stages, threadgroup Barrier* full,
                       threadgroup Barrier* empty, int cluster) {
  Ring ring;
  for (Index number = cluster; number < Index(product.jobs); number += schedule.clusters) {
    const Job job = job_of(product, number);
    const Place place = place_of(product, schedule, number);
    int4 windows[TEAMS];
    for (int team = 0; team < TEAMS; ++team) windows[team] = window_of(schedule, place.row + 64 * team);

#pragma unroll 1
    for (int k = int(job.begin); k < int(job.end); k += 64, ring.advance()) {
      threadgroup Stage& stage = stages[ring.stage];
      threadgroup Barrier& arrived = full[ring.stage];
      Index tap = k / 64;
      const int channel = 64 * int(split_off(tap, schedule.channel_steps));
      Index tap_y = tap;
      const int tap_x = int(split_off(tap_y, schedule.taps_across));

      empty[ring.stage].wait(ring.parity ^ 1);
      arrived.arrive_and_expect(sizeof(Stage));
#pragma unroll
      for (int team = 0; team < TEAMS; ++team) {
        const int row = place.row + 64 * team;
        if (WINDOWS) {
          const ushort2 offset = ushort2(int2(tap_x, int(tap_y)) * schedule.dilation);
          load_windows(&stage.a[team], a_map, windows[team] + int4(channel, 0, 0, 0), offset, arrived);
        } else {
          const int4 at = place.box(A_ALONG_K ? k : row, A_ALONG_K ? row : k, schedule.batch_steps[0]);
          load_box(&stage.a[team], a_map, at, arrived);
        }
      }
#pragma unroll
      for (int share = 0; share < kTileColumns / CLUSTER; ++share) {
        const int tile = CLUSTER > 1 ? share * CLUSTER + int(index_in_cluster()) : share;
        const int column = place.column + 64 * tile;
        const int4 at = WINDOWS ? int4(channel, column, int(tap), 0)
                                : place.box(B_ALONG_K ? k : column, B_ALONG_K ? column : k, schedule.batch_steps[1]);
        if (CLUSTER > 1) {
          load_box(&stage.b[tile], b_map, at, arrived, (1 << CLUSTER) - 1);
        } else {
          load_box(&stage.b[tile], b_map, at, arrived);
        }
      }
    }
  }
}

template <bool AlongK>
auto factor_of(const threadgroup Tile<T>& tile, uint step) {
  if constexpr (AlongK) {
    return columns_of(tile, step);
  } else {
    return rows_of(tile, step);
  }
}

// Tells each loader that writes to the stage that this SIMD group has finished with it.
inline void release(threadgroup Barrier& empty, uint lane) {
  if (lane < CLUSTER) CLUSTER > 1 ? empty.arrive_in(lane) : empty.arrive();
}

// What is added to a sum, or 0 outside the result.
inline float addend_at(const thread Result& result, int row, int column) {
  if (ADDEND == 0 || column >= int(result.product.n)) return 0;
  if (ADDEND == 1) return result.bias[result.job.offsets[kBias] + column];
  return row < int(result.product.m) ? result.addend(row, column) : 0;
}

// The SIMD group's 16 rows leave through its own two tiles, 64 columns at a time.
inline void store_boxes(const thread Result& result, const thread Sums<COLUMNS>& sums, constant TensorMap& out_map,
                        int4 at, threadgroup Tile<T, 16>* staging, thread uint& turn, uint lane) {
  const float alpha = result.product.alpha.value;
#pragma unroll
  for (int box = 0; box < kTileColumns; ++box, turn ^= 1) {
    if (lane == 0) wait_for_stores<1>();
    meet_lanes();
#pragma unroll
    for (int first = 0; first < 64; first += 16) {
      float values[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int column = at.x + 64 * box + first + 8 * (i / 4) + 2 * (lane % 4) + i % 2;
        const float addend = addend_at(result, at.y + lane / 4 + 8 * (i / 2 % 2), column);
        values[i] = ACTIVATION(fma(alpha, sums.values[32 * box + first / 2 + i], addend));
      }
      store_fragment(staging[turn], 0, first, fragment_of<T>(values), lane);
    }
    publish_writes();
    meet_lanes();
    if (lane == 0) store_box(out_map, at + int4(64 * box, 0, 0, 0), &staging[turn]);
  }
}

inline void store_elements(const thread Result& result, const thread Sums<COLUMNS>& sums, int top, int left, uint lane) {
#pragma unroll
  for (int i = 0; i < COLUMNS / 2; ++i) {
    const int row = top + lane / 4 + 8 * (i / 2 % 2);
    const int column = left + 8 * (i / 4) + 2 * (lane % 4) + i % 2;
    if (row < int(result.product.m) && column < int(result.product.n)) {
      result.store(row, column, sums.values[i], addend_at(result, row, column));
    }
  }
}

kernel void gemm_hopper(PRODUCT_ARGUMENTS, constant Schedule& schedule, constant TensorMap& a_map,
                        constant TensorMap& b_map, constant TensorMap& out_map,
                        uint3 group [[threadgroup_position_in_grid]], uint local [[thread_index_in_threadgroup]]) {
  threadgroup Stage stages[STAGES];
  threadgroup Tile<T, 16> staging[kSimdGroups][2];
  threadgroup Barrier full[STAGES];
  threadgroup Barrier empty[STAGES];
  if (CLUSTER > 1) use_clusters<CLUSTER>();
  const int cluster = group.x / CLUSTER;
  if (cluster >= schedule.clusters) return;
  const uint simdgroup = same_in_all_lanes(local / 32);
  const uint lane = local % 32;

  if (local < STAGES) {
    full[local].initialize(1);
    empty[local].initialize(kSimdGroups * CLUSTER);
  } else if (local == 32 * kSimdGroups) {
    prefetch(a_map);
    prefetch(b_map);
    prefetch(out_map);
  }
  CLUSTER > 1 ? cluster_barrier() : meet(1, THREADS);

  // Only the largest tile needs the loader's registers.
  constexpr bool kTradesRegisters = THREADS == 384;
  if (simdgroup >= kSimdGroups) {
    if (kTradesRegisters) release_registers<40>();
    if (local == 32 * kSimdGroups) load_tiles(product, schedule, a_map, b_map, stages, full, empty, cluster);
  } else {
    if (kTradesRegisters) claim_registers<232>();
    Sums<COLUMNS> sums = {};
    Ring ring;
    uint turn = 0;
    for (Index number = cluster; number < Index(product.jobs); number += schedule.clusters) {
      const Job job = job_of(product, number);
      uint previous = 0;
#pragma unroll 1
      for (int k = int(job.begin); k < int(job.end); k += 64, ring.advance()) {
        const threadgroup Stage& stage = stages[ring.stage];
        full[ring.stage].wait(ring.parity);
        begin_products(sums);
#pragma unroll
        for (uint step = 0; step < 4; ++step) {
          start_product(sums, factor_of<A_ALONG_K>(stage.a[simdgroup / 4], step), factor_of<B_ALONG_K>(stage.b[0], step),
                        step > 0 || k > int(job.begin));
        }
        commit_products();
        wait_for_products<1>();
        if (k > int(job.begin)) release(empty[previous], lane);
        previous = ring.stage;
      }
      const Place place = place_of(product, schedule, number);
      wait_for_products<0>();
      pin(sums);
      release(empty[previous], lane);

      const Result result = {product, c, bias, out, job};
      const int top = place.row + 16 * simdgroup;
      if (BOXED_OUTPUT) {
        store_boxes(result, sums, out_map, place.box(place.column, top, schedule.batch_steps[2]), staging[simdgroup], turn, lane);
      } else {
        store_elements(result, sums, top, place.column, lane);
      }
    }
    if (lane == 0) wait_for_stores<0>();
  }
  // The others may still be arriving at this threadgroup's barriers.
  if (CLUSTER > 1) cluster_barrier();
}
