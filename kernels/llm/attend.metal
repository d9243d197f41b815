// Attention for one new token of each sequence, which also puts that token into the cache.
//
// A threadgroup has a few queries that share their keys, and one part of those keys. A team of lanes takes a key at a
// time, and keeps a running softmax of its own. Besides those of heads.h:
//
//   OUT      the result's type
//   QUERIES  to a threadgroup
//   WIDTH    features in a pack
//   TEAM     lanes in a team: a power of two
//   STEPS    keys that a team has in flight
//   SPLIT    whether there are several parts. The results are then float, for `join_parts`
#include "heads.h"
#include "sequence.h"

#ifndef QUERIES
#define OUT float
#define QUERIES 2
#define WIDTH 8
#define TEAM 16
#define STEPS 4
#define SPLIT 1
#endif

constant constexpr int kPacks = HEAD_SIZE / WIDTH;
constant constexpr int kPacksInLane = (kPacks + TEAM - 1) / TEAM;
constant constexpr int kTeams = THREADS / TEAM;
constant constexpr int kSimdGroups = THREADS / 32;
// Less than any score, and finite, so that the difference of two is not NaN.
constant constexpr float kNoScore = -FLT_MAX;

using Features = Pack<T, WIDTH>;

// A lane's share of a key and its value.
struct Entry {
  Features key[kPacksInLane];
  Features value[kPacksInLane];
};

inline bool has_pack(int i, uint member) { return kPacks % TEAM == 0 || i * TEAM + int(member) < kPacks; }

template <typename Pointer>
Entry load_entry(Pointer key, Pointer value, uint member, bool exists) {
  Entry entry = {};
#pragma unroll
  for (int i = 0; i < kPacksInLane; ++i) {
    if (!exists || !has_pack(i, member)) continue;
    entry.key[i] = key[i * TEAM + int(member)];
    entry.value[i] = value[i * TEAM + int(member)];
  }
  return entry;
}

// The cached keys of a threadgroup. They lie in a ring.
struct Part {
  const device Features* keys;
  const device Features* values;
  int first_slot;
  int slots;
  int count;
};

struct Round {
  Entry entries[STEPS];
};

inline Round load_round(Part part, int first, uint t) {
  Round round;
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    const int number = first + step * kTeams + int(t / TEAM);
    const int unwrapped = part.first_slot + number;
    const long offset = long(unwrapped < part.slots ? unwrapped : unwrapped - part.slots) * kPacks;
    round.entries[step] = load_entry(part.keys + offset, part.values + offset, t % TEAM, number < part.count);
  }
  return round;
}

// One query's softmax so far. The weights are relative to the highest score.
struct Softmax {
  float query[kPacksInLane][WIDTH];
  float sums[kPacksInLane][WIDTH];
  float highest;
  float total;

  float score(Entry entry) const {
    float product = 0;
#pragma unroll
    for (int i = 0; i < kPacksInLane * WIDTH; ++i) {
      product = fma(query[i / WIDTH][i % WIDTH], float(entry.key[i / WIDTH].elements[i % WIDTH]), product);
    }
#pragma unroll
    for (int distance = TEAM / 2; distance > 0; distance /= 2) product += simd_shuffle_xor(product, distance);
    return product;
  }

  void raise_to(float score) {
    const float factor = fast::exp2(highest - score);
    highest = score;
    total *= factor;
#pragma unroll
    for (int i = 0; i < kPacksInLane * WIDTH; ++i) sums[i / WIDTH][i % WIDTH] *= factor;
  }

  void add(Entry entry, float weight) {
    total += weight;
#pragma unroll
    for (int i = 0; i < kPacksInLane * WIDTH; ++i) {
      thread float& sum = sums[i / WIDTH][i % WIDTH];
      sum = fma(weight, float(entry.value[i / WIDTH].elements[i % WIDTH]), sum);
    }
  }

  // `count` keys are left from the team's first on.
  void add(Round round, int count) {
    float scores[STEPS];
    float best = highest;
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      const float product = score(round.entries[step]);
      scores[step] = step * kTeams < count ? product : -INFINITY;
      best = max(best, scores[step]);
    }
    raise_to(best);
#pragma unroll
    for (int step = 0; step < STEPS; ++step) add(round.entries[step], fast::exp2(scores[step] - best));
  }

  void merge_teams() {
    raise_to(simd_max(highest));
#pragma unroll
    for (int distance = TEAM; distance < 32; distance *= 2) {
      total += simd_shuffle_xor(total, distance);
#pragma unroll
      for (int i = 0; i < kPacksInLane * WIDTH; ++i) {
        sums[i / WIDTH][i % WIDTH] += simd_shuffle_xor(sums[i / WIDTH][i % WIDTH], distance);
      }
    }
  }
};

// A part's result is its sums, then its highest score and its total.
constant constexpr int kPartSize = HEAD_SIZE + 2;

kernel void attend(constant Attention& attention, const device Sequence* sequences, const device float* frequencies,
                   const device float* query_norm, const device float* key_norm, const device IN* product,
                   device T* cache, device OUT* output, uint3 group [[threadgroup_position_in_grid]],
                   uint t [[thread_index_in_threadgroup]], uint simd [[simdgroup_index_in_threadgroup]],
                   uint lane [[thread_index_in_simdgroup]]) {
  threadgroup float queries[QUERIES][HEAD_SIZE];
  threadgroup Features newest[2][kPacks];
  threadgroup float results[kSimdGroups][QUERIES][kPartSize];
  let_next_kernel_start();

  // Earlier steps wrote the position and the cache, so they need no wait.
  const int part_number = int(group.x);
  const int first_head = int(group.y) * QUERIES;
  const int key_head = first_head / (HEADS / KEY_HEADS);
  const int position = sequences[group.z].position;
  const bool is_live = position < sequences[group.z].end;
  const int cached = is_live ? min(position, attention.window - 1) : 0;
  const int part_length = SPLIT ? (cached + attention.parts - 1) / attention.parts : cached;
  const int skipped = part_number * part_length;
  const long head_stride = long(attention.slots) * HEAD_SIZE;
  device T* keys = cache + (long(group.z) * 2 * KEY_HEADS + key_head) * head_stride;
  device T* values = keys + KEY_HEADS * head_stride;
  const Part part = {reinterpret_cast<const device Features*>(keys), reinterpret_cast<const device Features*>(values),
                     (position - cached + skipped) % attention.slots, attention.slots,
                     min(part_length, cached - skipped)};
  Round round = load_round(part, 0, t);
  const Pairs turns = turns_at(position, frequencies, attention.gain, lane);
  const Pairs query_weights = load_norm(query_norm, lane);
  const Pairs key_weights = load_norm(key_norm, lane);

  wait_for_earlier_kernels();
  const bool stores = is_live && part_number == 0 && first_head % (HEADS / KEY_HEADS) == 0;
  for (int job = int(simd); job < QUERIES + 2; job += kSimdGroups) {
    const int head = job < QUERIES ? first_head + job : HEADS + (job - QUERIES) * KEY_HEADS + key_head;
    Pairs pairs = load_pairs(product + (long(group.z) * kProductHeads + head) * HEAD_SIZE, lane);
    if (job <= QUERIES) {
      pairs = normalize_and_turn(pairs, job < QUERIES ? query_weights : key_weights, attention.epsilon, turns);
    }
    if (job < QUERIES) {
      store_pairs<float>(&queries[job][0], pairs, lane);
    } else {
      store_pairs<T>(reinterpret_cast<threadgroup T*>(newest[job - QUERIES]), pairs, lane);
      device T* slot = (job == QUERIES ? keys : values) + long(position % attention.slots) * HEAD_SIZE;
      if (stores) store_pairs<T>(slot, pairs, lane);
    }
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  // The new key is not in the cache yet. The first team of the first part takes it.
  const uint member = t % TEAM;
  const bool takes_newest = part_number == 0 && t < TEAM;
  const Entry entry = load_entry(&newest[0][0], &newest[1][0], member, true);
  Softmax softmaxes[QUERIES] = {};
#pragma unroll
  for (int q = 0; q < QUERIES; ++q) {
    thread Softmax& softmax = softmaxes[q];
#pragma unroll
    for (int i = 0; i < kPacksInLane * WIDTH; ++i) {
      const int feature = (i / WIDTH * TEAM + int(member)) * WIDTH + i % WIDTH;
      if (has_pack(i / WIDTH, member)) softmax.query[i / WIDTH][i % WIDTH] = queries[q][feature] * attention.scale;
    }
    const float score = softmax.score(entry);
    softmax.highest = takes_newest ? score : kNoScore;
    softmax.add(entry, takes_newest ? 1 : 0);
  }

#pragma unroll 1
  for (int first = 0; first < part.count; first += STEPS * kTeams) {
    const Round next = load_round(part, first + STEPS * kTeams, t);
#pragma unroll
    for (int q = 0; q < QUERIES; ++q) softmaxes[q].add(round, part.count - first - int(t / TEAM));
    round = next;
  }

#pragma unroll
  for (int q = 0; q < QUERIES; ++q) {
    thread Softmax& softmax = softmaxes[q];
    softmax.merge_teams();
#pragma unroll
    for (int i = 0; i < kPacksInLane * WIDTH; ++i) {
      const int feature = (i / WIDTH * TEAM + int(member)) * WIDTH + i % WIDTH;
      if (lane < TEAM && has_pack(i / WIDTH, member)) results[simd][q][feature] = softmax.sums[i / WIDTH][i % WIDTH];
    }
    if (lane == 0) {
      results[simd][q][HEAD_SIZE] = softmax.highest;
      results[simd][q][HEAD_SIZE + 1] = softmax.total;
    }
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  for (int i = int(t); i < QUERIES * HEAD_SIZE; i += THREADS) {
    const int q = i / HEAD_SIZE;
    const int feature = i % HEAD_SIZE;
    float highest = kNoScore, total = 0, sum = 0;
#pragma unroll
    for (int from = 0; from < kSimdGroups; ++from) highest = max(highest, results[from][q][HEAD_SIZE]);
#pragma unroll
    for (int from = 0; from < kSimdGroups; ++from) {
      const float factor = fast::exp2(results[from][q][HEAD_SIZE] - highest);
      total = fma(factor, results[from][q][HEAD_SIZE + 1], total);
      sum = fma(factor, results[from][q][feature], sum);
    }
    const long head = long(group.z) * HEADS + first_head + q;
    if (!SPLIT) {
      output[head * HEAD_SIZE + feature] = OUT(sum / total);
      continue;
    }
    device OUT* result = output + (head * attention.parts + part_number) * kPartSize;
    result[feature] = OUT(sum);
    if (feature < 2) result[HEAD_SIZE + feature] = OUT(feature == 0 ? highest : total);
  }
}

// A SIMD group has 32 features of one head. There are at most 32 parts.
kernel void join_parts(constant int& parts, const device float* results, device OUT* output,
                       uint2 group [[threadgroup_position_in_grid]], uint lane [[thread_index_in_simdgroup]]) {
  take_turn();
  results += long(group.x) * parts * kPartSize;
  const int feature = min(int(group.y * 32 + lane), HEAD_SIZE - 1);
  float sums[32];
#pragma unroll
  for (int part = 0; part < 32; ++part) sums[part] = part < parts ? results[part * kPartSize + feature] : 0;
  const bool has_part = int(lane) < parts;
  const float highest = has_part ? results[lane * kPartSize + HEAD_SIZE] : kNoScore;
  const float total = has_part ? results[lane * kPartSize + HEAD_SIZE + 1] : 0;
  const float factor = fast::exp2(highest - simd_max(highest));
  const float weight = factor / simd_sum(factor * total);
  float sum = 0;
#pragma unroll
  for (int part = 0; part < 32; ++part) sum = fma(simd_shuffle(weight, part), sums[part], sum);
  if (group.y * 32 + lane < HEAD_SIZE) output[long(group.x) * HEAD_SIZE + feature] = OUT(sum);
}
