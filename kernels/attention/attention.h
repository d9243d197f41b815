// What the portable attention kernels share. src/ops/attention/portable.cpp is the host's side, and defines these:
//
//   T      the type of the queries, keys, values and result
//   MASK   that of the mask: bool, or a floating type that is added to the scores
//   WIDTH  neighbouring elements of a row that move as one
#pragma once

#include "../ops/common.h"

#ifndef T
#define T half
#define MASK bool
#define HAS_MASK 1
#define WIDTH 8
#endif

constant constexpr float kLog2E = 1.4426950408889634F;

struct Strides {
  long entry, head, row;

  Index offset(Index in_batch, Index in_heads, Index in_rows) constant {
    return in_batch * Index(entry) + in_heads * Index(head) + in_rows * Index(row);
  }
};

struct Attention {
  long queries, keys, depth, value_depth;
  // Query i sees the keys from i - behind to i + ahead.
  long behind, ahead;
  Strides query, key, value, mask;
  long mask_column;
  long heads;
  Divisor key_heads;
  // Heads of queries for each head of keys.
  Divisor sharing;
  // A job is one block of queries, and one part of the keys.
  long jobs;
  Divisor blocks;
  Divisor parts;
  long part_length;
  float scale;
};

#define ATTENTION_ARGUMENTS                                                                         \
  constant Attention &attention, const device T *query, const device T *key, const device T *value, \
      const device MASK *mask

// A score as a power of two, or -infinity where the query does not see the key. `row` is the query's in the mask.
inline float masked(constant Attention& attention, const device MASK* row, Index query, Index key, float score) {
  const bool is_seen =
      key < Index(attention.keys) && key >= query - Index(attention.behind) && key <= query + Index(attention.ahead);
  score *= attention.scale * kLog2E;
  if (HAS_MASK && is_seen) {
    const MASK entry = row[key * Index(attention.mask_column)];
    // Models mask with the least finite number, which must stay finite.
    const float added = float(entry) == -INFINITY ? -INFINITY : max(float(entry) * kLog2E, -FLT_MAX);
    score += is_same_v<MASK, bool> ? (float(entry) != 0 ? 0 : -INFINITY) : isnan(float(entry)) ? NAN : added;
  }
  return is_seen ? score : -INFINITY;
}

// What is taken from the scores of a row before they become weights. A row that has seen nothing has no largest.
inline float base_of(float largest) { return largest == -INFINITY ? 0 : largest; }

// A query that sees no key gets zeros.
inline float inverse_of(float total) { return total == 0 ? 0 : 1 / total; }
