// The reduction at the end of a fused kernel. src/fusion/reduction.cpp is the host's side.
//
// The walk is an array of (outer, length, inner), whose middle axis is reduced. A team of threads takes one part of
// that axis. If there are several parts, the kernel runs again, and reduces their totals in the same way.
//
//   COLUMNS  whether there is an inner axis. If so, a thread's WIDTH elements lie along it, and else along the length
//   TOTAL    the type in which elements are combined
//   START    the total of no elements
//   COMBINE  the function of two totals
#pragma once

#include "../elementwise/walk.h"

struct Reduction {
  long outer;
  long length;
  long inner;
  // A team has `across` threads along the inner axis, by `down` along the length. Both are powers of two.
  Divisor across;
  Divisor down;
  // Teams along the inner axis, and along the length.
  Divisor tiles;
  Divisor parts;
  // How many times a thread takes WIDTH elements.
  long steps;
  long has_packs;
  long reads_totals;
  // The elements behind each result.
  long count;
};

// Where a thread is in its reduction.
struct Cursor {
  Index first;
  Index step;
  // Of the row, and of all the rows that make its results.
  Index row_end;
  Index end;
  // Its first result, and where the results of that row end.
  Index result;
  Index results_end;
  Index depth;
};

inline Cursor cursor_of(constant Reduction& reduction, Index group, Index thread_index) {
  Index outer = (group * THREADS) + thread_index;
  const Index lane = take_position(outer, reduction.across);
  const Index depth = take_position(outer, reduction.down);
  const Index tile = take_position(outer, reduction.tiles);
  const Index part = take_position(outer, reduction.parts);
  if (outer >= Index(reduction.outer)) return {0, 0, 0, 0, 0, 0, depth};

  const Index across = any_size(reduction.across.value);
  const Index down = any_size(reduction.down.value);
  const Index parts = any_size(reduction.parts.value);
  const Index length = any_size(reduction.length);
  const Index inner = COLUMNS ? any_size(reduction.inner) : 1;
  const Index steps = any_size(reduction.steps);
  const Index spacing = !ON_CPU && reduction.has_packs ? WIDTH : 1;
  const Index column = COLUMNS ? (tile * across * WIDTH) + (lane * spacing) : 0;
  const Index row = COLUMNS ? (part * steps * down) + depth : (part * steps * down * WIDTH) + (depth * spacing);
  const Index row_start = ((outer * length) + row) * inner;
  const Index end = (outer + 1) * length * inner;
  const Index results = ((outer * parts) + part) * inner;
  const Index step = reduction.has_packs ? 1 : COLUMNS ? across : down;
  return {row_start + column, step, COLUMNS ? row_start + inner : end, end, results + column, results + inner, depth};
}

// `leader` is the cursor of the threadgroup's first thread.
inline Share share_at(constant Reduction& reduction, constant Walk& walk, Cursor cursor, Cursor leader, Index step,
                      Index thread_index) {
  const Index moved = step * any_size(reduction.down.value) * (COLUMNS ? any_size(reduction.inner) : WIDTH);
  const Index first = cursor.first + moved;
  const Index limit = min(cursor.row_end + moved, cursor.end);
  if (!ON_CPU) return {first, cursor.step, limit, reduction.has_packs && first < limit, first, 0};

  const bool is_one_team = (COLUMNS ? reduction.across.value : reduction.down.value) == THREADS;
  const Index run = leader.first + moved;
  const bool is_run = is_one_team && fits_in_row(walk, run, min(leader.row_end + moved, leader.end));
  return {first, cursor.step, limit, is_run, run, thread_index};
}

inline Values<TOTAL> no_totals() {
  Values<TOTAL> totals;
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) totals.at[i] = START;
  return totals;
}

inline void accumulate(thread Values<TOTAL>& totals, Values<TOTAL> values, Share share) {
  if (!share.is_run) {
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) values.at[i] = share.first + (i * share.step) < share.limit ? values.at[i] : START;
  }
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) totals.at[i] = COMBINE(totals.at[i], values.at[i]);
}

template <int Count>
TOTAL total_of(const threadgroup TOTAL* values) {
  if constexpr (Count == 1) {
    return values[0];
  } else {
    return COMBINE(total_of<Count / 2>(values), total_of<Count / 2>(values + (Count / 2)));
  }
}

// Combines the totals of a team's threads, and writes them: as results, or for the next run of the kernel.
template <bool IsMean, typename Result>
void finish(device Result* results, device TOTAL* parts, threadgroup TOTAL* room, constant Reduction& reduction,
            Cursor cursor, Values<TOTAL> totals, Index thread_index) {
  constexpr int kKept = COLUMNS ? WIDTH : 1;
#pragma unroll
  for (int i = kKept; i < WIDTH; ++i) totals.at[0] = COMBINE(totals.at[0], totals.at[i]);

  Index reach = any_size(reduction.down.value) / 2;
  if (ON_CPU && FLOAT64 != 2 && 2 * reach == THREADS) {
    // This is the same for every lane, and so takes the CPU a few scalar operations.
    room[thread_index] = totals.at[0];
    threadgroup_barrier(mem_flags::mem_threadgroup);
    totals.at[0] = total_of<THREADS>(room);
    reach = 0;
  }
  for (; reach > 0; reach /= 2) {
    if (cursor.depth >= reach && cursor.depth < 2 * reach) {
#pragma unroll
      for (int i = 0; i < kKept; ++i) room[(i * THREADS) + thread_index] = totals.at[i];
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (cursor.depth < reach) {
      const Index partner = thread_index + (reach * any_size(reduction.across.value));
#pragma unroll
      for (int i = 0; i < kKept; ++i) totals.at[i] = COMBINE(totals.at[i], room[(i * THREADS) + partner]);
    }
  }

#pragma unroll
  for (int i = 0; i < kKept; ++i) {
    const Index at = cursor.result + (i * cursor.step);
    if (cursor.depth != 0 || at >= cursor.results_end) continue;
    if (reduction.parts.value > 1) {
      parts[at] = totals.at[i];
    } else if constexpr (IsMean) {
      results[at] = Result(totals.at[i] / TOTAL(reduction.count));
    } else {
      results[at] = Result(totals.at[i]);
    }
  }
}
