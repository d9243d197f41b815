// Attention for a few queries, as in decoding. A SIMD group takes ROWS queries that share a head of keys, and one part
// of those keys. With several parts, `attention_join` finishes the softmax.
//
//   TEAM    lanes that share one key
//   CHUNKS  packs of a row in each of them
//   STEPS   keys that a team has in flight
//   SPLIT   whether there are several parts
#include "attention.h"

#ifndef ROWS
#define ROWS 4
#define TEAM 16
#define CHUNKS 1
#define STEPS 4
#define SPLIT 1
#endif

constant constexpr int kTeams = 32 / TEAM;
constant constexpr int kOwned = CHUNKS * WIDTH;

// A lane's elements of a row.
struct Slice {
  Pack<T, WIDTH> packs[CHUNKS];

  float operator[](int i) const { return float(packs[i / WIDTH].elements[i % WIDTH]); }
};

inline int column_of(int owned, uint member) { return (owned / WIDTH * TEAM + member) * WIDTH + owned % WIDTH; }

inline Slice load_slice(const device T* row, int depth, uint member) {
  Slice slice = {};
#pragma unroll
  for (int chunk = 0; chunk < CHUNKS; ++chunk) {
    const int column = column_of(chunk * WIDTH, member);
    if (column < depth) slice.packs[chunk] = *reinterpret_cast<const device Pack<T, WIDTH>*>(row + column);
  }
  return slice;
}

inline float sum_of_team(float value) {
  if (TEAM == 32) return simd_sum(value);
#pragma unroll
  for (ushort distance = TEAM / 2; distance > 0; distance /= 2) value += simd_shuffle_xor(value, distance);
  return value;
}

// One query's weighted sum of the values so far.
struct Row {
  float query[kOwned];
  float sums[kOwned];
  float largest;
  float total;
  Index position;
  Index mask_offset;
  Index number;

  // Returns the base of the weights from now on.
  float raise_to(float most) {
    const float base = base_of(most);
    const float shrink = exp2(largest - base);
    largest = most;
    total *= shrink;
#pragma unroll
    for (int i = 0; i < kOwned; ++i) sums[i] *= shrink;
    return base;
  }

  void join_teams() {
    float most = largest;
#pragma unroll
    for (ushort distance = TEAM; distance < 32; distance *= 2) most = fmax(most, simd_shuffle_xor(most, distance));
    raise_to(most);
#pragma unroll
    for (ushort distance = TEAM; distance < 32; distance *= 2) {
      total += simd_shuffle_xor(total, distance);
#pragma unroll
      for (int i = 0; i < kOwned; ++i) sums[i] += simd_shuffle_xor(sums[i], distance);
    }
  }
};

// Each part leaves its sums, then its largest score and its total.
using Partial = conditional_t<SPLIT != 0, float, T>;

kernel void attention_split_keys(ATTENTION_ARGUMENTS, device Partial* out, uint3 group [[threadgroup_position_in_grid]],
                                 uint simdgroup [[simdgroup_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
  Index entry = flat_group(group) * (THREADS / 32) + simdgroup;
  if (entry >= Index(attention.jobs)) return;
  const Index part = split_off(entry, attention.parts);
  const Index first_row = split_off(entry, attention.blocks) * ROWS;
  const Index key_head = split_off(entry, attention.key_heads);
  const Index all_rows = Index(attention.queries * attention.sharing.value);
  const uint member = lane % TEAM;

  Row rows[ROWS] = {};
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    thread Row& row = rows[r];
    row.position = min(first_row + r, all_rows - 1);
    const Index head = key_head * Index(attention.sharing.value) + split_off(row.position, attention.sharing);
    const Slice slice = load_slice(query + attention.query.offset(entry, head, row.position), int(attention.depth), member);
#pragma unroll
    for (int i = 0; i < kOwned; ++i) row.query[i] = slice[i];
    row.largest = -INFINITY;
    row.mask_offset = attention.mask.offset(entry, head, row.position);
    row.number = (entry * Index(attention.heads) + head) * Index(attention.queries) + row.position;
  }

  const Index begin = max(rows[0].position - Index(attention.behind), Index(0)) + part * Index(attention.part_length);
  const Index last_seen = min(rows[ROWS - 1].position + Index(attention.ahead), Index(attention.keys) - 1);
  const Index last = min(begin + Index(attention.part_length) - 1, last_seen);
  for (Index first = begin; first <= last; first += STEPS * kTeams) {
    Slice keys[STEPS];
    Slice values[STEPS];
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      const Index at = min(first + step * kTeams + Index(lane / TEAM), last);
      keys[step] = load_slice(key + attention.key.offset(entry, key_head, at), int(attention.depth), member);
      values[step] = load_slice(value + attention.value.offset(entry, key_head, at), int(attention.value_depth), member);
    }
    // Past the last key the weight is zero, which would turn an infinite value into NaN.
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      if (first + step * kTeams + Index(lane / TEAM) > last) values[step] = {};
    }
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      thread Row& row = rows[r];
      float scores[STEPS];
      float most = row.largest;
#pragma unroll
      for (int step = 0; step < STEPS; ++step) {
        float sum = 0;
#pragma unroll
        for (int i = 0; i < kOwned; ++i) sum = fma(row.query[i], keys[step][i], sum);
        const Index at = first + step * kTeams + Index(lane / TEAM);
        scores[step] = masked(attention, mask + row.mask_offset, row.position, at <= last ? at : Index(attention.keys), sum_of_team(sum));
        most = fmax(most, scores[step]);
      }
      const float base = row.raise_to(most);
#pragma unroll
      for (int step = 0; step < STEPS; ++step) {
        const float weight = exp2(scores[step] - base);
        row.total += weight;
#pragma unroll
        for (int i = 0; i < kOwned; ++i) row.sums[i] = fma(weight, values[step][i], row.sums[i]);
      }
    }
  }

  const Index depth = Index(attention.value_depth);
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    thread Row& row = rows[r];
    row.join_teams();
    if (first_row + r >= all_rows || lane >= TEAM) continue;
    device Partial* to = out + (SPLIT ? (row.number * Index(attention.parts.value) + part) * (depth + 2) : row.number * depth);
    const float factor = SPLIT ? 1 : inverse_of(row.total);
#pragma unroll
    for (int i = 0; i < kOwned; ++i) {
      if (column_of(i, member) < depth) to[column_of(i, member)] = Partial(row.sums[i] * factor);
    }
    if (SPLIT && lane < 2) to[depth + lane] = Partial(lane == 0 ? row.largest : row.total);
  }
}

// A SIMD group has 32 columns of one row. `attention.jobs` counts those, and `attention.blocks` those of a row.
kernel void attention_join(constant Attention& attention, const device float* partials, device T* out,
                           uint3 group [[threadgroup_position_in_grid]], uint simdgroup [[simdgroup_index_in_threadgroup]],
                           uint lane [[thread_index_in_simdgroup]]) {
  Index row = flat_group(group) * (THREADS / 32) + simdgroup;
  if (row >= Index(attention.jobs)) return;
  const Index depth = Index(attention.value_depth);
  const Index parts = Index(attention.parts.value);
  const Index column = split_off(row, attention.blocks) * 32 + lane;
  partials += row * parts * (depth + 2);

  float largest = -INFINITY;
  for (Index part = lane; part < parts; part += 32) largest = fmax(largest, partials[part * (depth + 2) + depth]);
  const float base = base_of(simd_max(largest));
  if (column >= depth) return;
  float sum = 0;
  float total = 0;
#pragma unroll 8
  for (Index part = 0; part < parts; ++part, partials += depth + 2) {
    const float weight = exp2(partials[depth] - base);
    total = fma(weight, partials[depth + 1], total);
    sum = fma(weight, partials[column], sum);
  }
  out[row * depth + column] = T(sum * inverse_of(total));
}
