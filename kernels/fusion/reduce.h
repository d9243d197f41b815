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
  long across;
  long down;
  // Teams along the inner axis, and along the length.
  long tiles;
  long parts;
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
  const Index across = any_size(reduction.across);
  const Index down = any_size(reduction.down);
  const Index length = any_size(reduction.length);
  const Index inner = any_size(reduction.inner);
  const Index tiles = any_size(reduction.tiles);
  const Index parts = any_size(reduction.parts);
  const Index steps = any_size(reduction.steps);
  const Index team = (group * (THREADS / (across * down))) + (thread_index / (across * down));
  const Index depth = thread_index / across % down;
  const Index outer = team / tiles / parts;
  if (outer >= Index(reduction.outer)) return {0, 0, 0, 0, 0, 0, depth};

  const Index part = team / tiles % parts;
  const Index spacing = reduction.has_packs ? WIDTH : 1;
  const Index column = COLUMNS ? (team % tiles * across * WIDTH) + (thread_index % across * spacing) : 0;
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
  const Index moved = step * any_size(reduction.down) * (COLUMNS ? any_size(reduction.inner) : WIDTH);
  const Index first = cursor.first + moved;
  const Index limit = min(cursor.row_end + moved, cursor.end);
  if (!ON_CPU) return {first, cursor.step, limit, reduction.has_packs && first < limit, first, 0};

  const bool is_one_team = (COLUMNS ? reduction.across : reduction.down) == THREADS;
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

// Combines the totals of a team's threads, and writes them: as results, or for the next run of the kernel.
template <bool IsMean, typename Result>
void finish(device Result* results, device TOTAL* parts, threadgroup TOTAL* room, constant Reduction& reduction,
            Cursor cursor, Values<TOTAL> totals, Index thread_index) {
  constexpr int kKept = COLUMNS ? WIDTH : 1;
#pragma unroll
  for (int i = kKept; i < WIDTH; ++i) totals.at[0] = COMBINE(totals.at[0], totals.at[i]);

  for (Index reach = any_size(reduction.down) / 2; reach > 0; reach /= 2) {
    if (cursor.depth >= reach && cursor.depth < 2 * reach) {
#pragma unroll
      for (int i = 0; i < kKept; ++i) room[(i * THREADS) + thread_index] = totals.at[i];
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (cursor.depth < reach) {
      const Index partner = thread_index + (reach * any_size(reduction.across));
#pragma unroll
      for (int i = 0; i < kKept; ++i) totals.at[i] = COMBINE(totals.at[i], room[(i * THREADS) + partner]);
    }
  }

#pragma unroll
  for (int i = 0; i < kKept; ++i) {
    const Index at = cursor.result + (i * cursor.step);
    if (cursor.depth != 0 || at >= cursor.results_end) continue;
    if (reduction.parts > 1) {
      parts[at] = totals.at[i];
    } else if constexpr (IsMean) {
      results[at] = Result(totals.at[i] / TOTAL(reduction.count));
    } else {
      results[at] = Result(totals.at[i]);
    }
  }
}
