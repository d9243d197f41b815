// Flash attention on Hopper's tensor cores, in the native dialect.
//
// A threadgroup has 128 queries of one head: 64 for each of two teams, while one thread loads the keys and values. A
// team takes the softmax of one tile's scores while the tensor cores weigh the values of the tile before.
//
//   T       half or bfloat
//   DEPTH   of a head, rounded up to 64, 128, 192 or 256
//   KEYS    in a tile
#ifndef T
#define T half
#define DEPTH 128
#define KEYS 128
#endif

#include "../ops/common.h"

#include <metalloid/hopper.h>

using namespace metalloid::hopper;

constant constexpr int kSlices = DEPTH / 64;
constant constexpr int kStages = 2;
constant constexpr int kSimdGroups = 8;

// As in src/ops/attention/hopper.cpp.
struct Attention {
  int queries, keys;
  // Query i sees the keys from i - behind to i + ahead.
  int behind, ahead;
  // Of the scores, times log2(e). It is positive.
  float scale;
  int query_tiles;
  // Over the whole batch; in one of its entries; and for each head of keys.
  int all_heads, heads, sharing;
  // Heads that are in work together, so that their keys stay in L2.
  int band;
};

// Keys or values, on their way from the loader to the teams.
struct Queue {
  Tile<T, KEYS> tiles[kStages][kSlices];
};
struct Signals {
  Barrier full[kStages];
  Barrier empty[kStages];
};

inline void send(threadgroup Queue& queue, threadgroup Signals& signals, constant TensorMap& map, int4 at, int turn) {
  const int stage = turn % kStages;
  signals.empty[stage].wait((turn / kStages + 1) % 2);
  signals.full[stage].arrive_and_expect(sizeof(queue.tiles[0]));
#pragma unroll
  for (int slice = 0; slice < kSlices; ++slice) {
    load_box(&queue.tiles[stage][slice], map, at + int4(64 * slice, 0, 0, 0), signals.full[stage]);
  }
}

inline void start_scores(thread Sums<KEYS>& scores, const threadgroup Tile<T>* queries, const threadgroup Queue& keys,
                         threadgroup Signals& signals, uint turn) {
  signals.full[turn % kStages].wait(turn / kStages % 2);
  begin_products(scores);
#pragma unroll
  for (uint step = 0; step < DEPTH / 16; ++step) {
    start_product(scores, columns_of(queries[step / 4], step % 4), columns_of(keys.tiles[turn % kStages][step / 4], step % 4),
                  step > 0);
  }
  commit_products();
}

inline void start_weighing(thread Sums<DEPTH>& sums, const thread Fragment<T>* weights, const threadgroup Queue& values,
                           threadgroup Signals& signals, uint turn) {
  signals.full[turn % kStages].wait(turn / kStages % 2);
  begin_products(sums);
#pragma unroll
  for (uint step = 0; step < KEYS / 16; ++step) {
    start_product(sums, weights[step], rows_of(values.tiles[turn % kStages][0], step), true);
  }
  commit_products();
}

inline float power_of_2(float exponent) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
  return exponent;
}

// The running softmax of a lane's two rows. Four lanes share a row, and each sums only its own columns.
struct Softmax {
  float largest[2] = {-INFINITY, -INFINITY};
  float total[2] = {0, 0};
  // By which what was summed before the latest tile must be multiplied.
  float shrink[2];

  // Turns scores into weights. `top` is the SIMD group's first query, and `left` the tile's first key.
  void add(constant Attention& attention, thread Sums<KEYS>& scores, int top, int left, uint lane) {
    if (left + KEYS > min(attention.keys, top + attention.ahead + 1) || left < top + 15 - attention.behind) {
      mask(attention, scores, top + lane / 4, left + 2 * (lane % 4));
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float most = largest[row];
#pragma unroll
      for (int j = 0; j < KEYS / 8; ++j) most = fmax(most, fmax(scores.values[4 * j + 2 * row], scores.values[4 * j + 2 * row + 1]));
      most = fmax(most, exchange(most, 1));
      most = fmax(most, exchange(most, 2));
      const float base = most == -INFINITY ? 0 : most;
      shrink[row] = power_of_2((largest[row] - base) * attention.scale);
      largest[row] = most;
      total[row] *= shrink[row];
#pragma unroll
      for (int j = 0; j < KEYS / 4; ++j) {
        thread float& score = scores.values[4 * (j / 2) + 2 * row + j % 2];
        score = power_of_2(fma(score, attention.scale, -base * attention.scale));
        total[row] += score;
      }
    }
  }

  static void mask(constant Attention& attention, thread Sums<KEYS>& scores, int query, int key) {
#pragma unroll
    for (int i = 0; i < KEYS / 2; ++i) {
      const int own = query + 8 * (i / 2 % 2);
      const int column = 8 * (i / 4) + i % 2;
      const bool is_seen = column >= own - attention.behind - key && column <= min(own + attention.ahead, attention.keys - 1) - key;
      if (!is_seen) scores.values[i] = -INFINITY;
    }
  }
};

inline void round_weights(thread Fragment<T>* weights, const thread Sums<KEYS>& scores) {
#pragma unroll
  for (int step = 0; step < KEYS / 16; ++step) weights[step] = fragment_of<T>(&scores.values[8 * step]);
}

inline void multiply_rows(thread Sums<DEPTH>& sums, const thread float* factors) {
#pragma unroll
  for (int i = 0; i < DEPTH / 2; ++i) sums.values[i] *= factors[i / 2 % 2];
}

// The arrays are reached through their maps alone. They are bound so that they outlive the launch.
kernel void attention_hopper(constant Attention& attention, const device T* query, const device T* key,
                             const device T* value, device T* out, constant TensorMap& query_map,
                             constant TensorMap& key_map, constant TensorMap& value_map, constant TensorMap& out_map,
                             uint3 group [[threadgroup_position_in_grid]], uint local [[thread_index_in_threadgroup]]) {
  threadgroup Tile<T> queries[2][kSlices];
  threadgroup Queue keys, values;
  threadgroup Signals key_signals, value_signals;
  threadgroup Barrier has_queries;
  const int number = int(flat_group(group));
  if (number >= attention.all_heads * attention.query_tiles) return;
  const uint simdgroup = same_in_all_lanes(local / 32);
  const uint lane = local % 32;

  // The last queries see the most keys, so they start first.
  const int first_head = number / (attention.band * attention.query_tiles) * attention.band;
  const int band = min(attention.band, attention.all_heads - first_head);
  const int in_band = number - first_head * attention.query_tiles;
  const int head = (first_head + in_band % band) % attention.heads;
  const int entry = (first_head + in_band % band) / attention.heads;
  const int top = 128 * (attention.query_tiles - 1 - in_band / band);
  const int first_key = max(top - attention.behind, 0) / KEYS * KEYS;
  const int tiles = max((min(attention.keys, top + 128 + attention.ahead) - first_key + KEYS - 1) / KEYS, 1);

  if (local < kStages) {
    key_signals.full[local].initialize(1);
    key_signals.empty[local].initialize(kSimdGroups);
    value_signals.full[local].initialize(1);
    value_signals.empty[local].initialize(kSimdGroups);
    if (local == 0) has_queries.initialize(1);
  }
  meet(1, THREADS);

  if (simdgroup >= kSimdGroups) {
    release_registers<24>();
    if (local != 32 * kSimdGroups) return;
    has_queries.arrive_and_expect(sizeof(queries));
    for (int i = 0; i < 2 * kSlices; ++i) {
      load_box(&queries[i / kSlices][i % kSlices], query_map, int4(i % kSlices * 64, top + i / kSlices * 64, head, entry), has_queries);
    }
    const int4 first = int4(0, first_key, head / attention.sharing, entry);
#pragma unroll 1
    for (int turn = 0; turn <= tiles; ++turn) {
      if (turn < tiles) send(keys, key_signals, key_map, first + int4(0, turn * KEYS, 0, 0), turn);
      if (turn > 0) send(values, value_signals, value_map, first + int4(0, (turn - 1) * KEYS, 0, 0), turn - 1);
    }
    return;
  }

  claim_registers<240>();
  const uint team = simdgroup / 4;
  const int own_top = top + 16 * simdgroup;
  Sums<DEPTH> sums = {};
  Sums<KEYS> scores = {};
  Fragment<T> weights[KEYS / 16];
  Softmax softmax;

  has_queries.wait(0);
  start_scores(scores, queries[team], keys, key_signals, 0);
  wait_for_products<0>();
  pin(scores);
  if (lane == 0) key_signals.empty[0].arrive();
  softmax.add(attention, scores, own_top, first_key, lane);
  round_weights(weights, scores);

  // The teams take turns at the tensor cores, so that one has them while the other takes its softmax.
  if (team == 1) pass(2, 256);
#pragma unroll 1
  for (uint turn = 1; turn < uint(tiles); ++turn) {
    meet(2 + team, 256);
    start_scores(scores, queries[team], keys, key_signals, turn);
    start_weighing(sums, weights, values, value_signals, turn - 1);
    pass(3 - team, 256);
    wait_for_products<1>();
    pin(scores);
    if (lane == 0) key_signals.empty[turn % kStages].arrive();
    softmax.add(attention, scores, own_top, first_key + turn * KEYS, lane);
    wait_for_products<0>();
    pin(sums);
    if (lane == 0) value_signals.empty[(turn - 1) % kStages].arrive();
    multiply_rows(sums, softmax.shrink);
    round_weights(weights, scores);
  }
  if (team == 0) meet(2, 256);
  start_weighing(sums, weights, values, value_signals, tiles - 1);

  // A query that sees no key gets zeros.
  float inverses[2];
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    float total = softmax.total[row] + exchange(softmax.total[row], 1);
    total += exchange(total, 2);
    inverses[row] = total == 0 ? 0 : 1 / total;
  }
  wait_for_products<0>();
  pin(sums);
  multiply_rows(sums, inverses);

  // The result leaves through the memory of the queries.
  meet(4 + team, 128);
  const uint row = 16 * (simdgroup % 4);
#pragma unroll
  for (int column = 0; column < DEPTH; column += 16) {
    store_fragment(queries[team][column / 64], row, column % 64, fragment_of<T>(&sums.values[column / 2]), lane);
  }
  publish_writes();
  meet_lanes();
  if (lane != 0) return;
  for (int slice = 0; slice < kSlices; ++slice) {
    store_box(out_map, int4(64 * slice, own_top, head, entry), queries[team][slice].elements[row]);
  }
  wait_for_stores<0>();
}
