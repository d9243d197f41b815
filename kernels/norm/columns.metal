// Softmax and the normalisations down the columns of matrices: an axis that is not the last, or channels that are.
// `softmax_columns` does all in one launch. Otherwise columns are cut into parts for `summarize_columns`, merge.metal
// and `map_columns`.
//
// The macros are those of summary.h, and:
//
//   WIDTH     neighbouring columns that a thread takes
//   DOWN      SIMD groups that share those columns, taking their rows in turn
//   BATCH     rows that a thread loads at once
//   BY_MATRIX whether a SIMD group keeps to one matrix. WIDTH is then 1
#include "lane_division.h"
#include "load_if.h"
#include "summary.h"

#ifndef WIDTH
#define WIDTH 4
#define DOWN 8
#define BATCH 8
#define BY_MATRIX 0
#endif

// A narrow matrix is folded: several of its rows are read as one, and the last such row may be short.
struct Columns {
  long matrices;
  // Elements in a matrix, in a folded row, and in a part.
  long size;
  long pitch;
  long part_size;
  Divisor parts;
  // Threads along a folded row, or SIMD groups if BY_MATRIX.
  Divisor across;
  // Columns before the folding, and those of them that have one summary and one weight.
  Divisor columns;
  Divisor columns_in_slice;
  Divisor columns_in_channel;
  // The summaries of one matrix lie this far from those of the next.
  long slices;
  float epsilon;
};

// What one thread visits: every DOWN-th row of one part of a matrix.
struct Walk {
  Index matrix;
  Index part;
  Index column;
  uint down;
  bool is_active;
  // In the array: the thread's first element, the end of the part, and the distance between the thread's rows.
  Index first;
  Index end;
  Index step;
  // The same for all of a SIMD group: no thread visits an element this far past its first.
  Index reach;
  // Before this, all its threads have elements. The CPU then needs no masks.
  Index full_reach;

  bool is_full(Index passed, int rows) const { return BY_MATRIX && passed + ((rows - 1) * step) < full_reach; }
};

inline Walk walk_of(constant Columns& shape, uint3 group, uint simd, uint lane) {
  Walk walk;
  const Index tile = (flat_group(group) * (THREADS / 32 / DOWN)) + Index(simd / DOWN);
  walk.matrix = BY_MATRIX ? tile : (tile * 32) + Index(lane);
  const Index across = lane_split(walk.matrix, shape.across);
  walk.column = (BY_MATRIX ? (across * 32) + Index(lane) : across) * WIDTH;
  walk.part = lane_split(walk.matrix, shape.parts);
  walk.down = simd % DOWN;
  walk.is_active = walk.matrix < Index(shape.matrices) && walk.column < Index(shape.pitch);

  const Index base = min(walk.matrix, Index(shape.matrices)) * Index(shape.size);
  const Index start = walk.part * Index(shape.part_size);
  const Index skipped = Index(walk.down) * Index(shape.pitch);
  walk.first = base + start + skipped + walk.column;
  walk.end = base + min(start + Index(shape.part_size), Index(shape.size));
  walk.step = DOWN * Index(shape.pitch);
  walk.reach = (BY_MATRIX ? walk.end - base - start : Index(shape.part_size)) - skipped;
  const Index lanes_end = (across + 1) * 32;
  const bool has_all = BY_MATRIX && walk.matrix < Index(shape.matrices) && lanes_end <= Index(shape.pitch);
  walk.full_reach = has_all ? walk.reach - lanes_end + 1 : 0;
  return walk;
}

struct Batch {
  Pack<float, WIDTH> rows[BATCH];
  bool has[BATCH];
};

#define EACH_ROW(k) _Pragma("unroll") for (int k = 0; k < BATCH; ++k)
#define EACH_COLUMN(i) _Pragma("unroll") for (int i = 0; i < WIDTH; ++i)

template <bool IsFull>
inline Batch load_batch(device const T* x, Walk walk, Index passed) {
  Batch batch;
  EACH_ROW(k) {
    const Index at = walk.first + (passed + (k * walk.step));
    batch.has[k] = IsFull || (walk.is_active && at < walk.end);
    batch.rows[k] = as_floats(load_if<Pack<T, WIDTH>>(batch.has[k], x, at));
  }
  return batch;
}

// Until `summarize` ends, the moments' `correction` and `spread` are plain sums about the mean of the first batch.
inline void add_batch(thread Summary& summary, thread const Batch& batch, int i, bool is_first) {
  if (IS_SOFTMAX) {
    float top = summary.center;
    EACH_ROW(k) top = batch.has[k] && batch.rows[k].elements[i] > top ? batch.rows[k].elements[i] : top;
    float sum = 0;
    if (kCountsPeaks) {
      float peaks = 0;
      EACH_ROW(k) add_term(batch.has[k] ? batch.rows[k].elements[i] - top : -INFINITY, sum, peaks);
      summary = is_first ? Summary{top, 0, sum, peaks} : merged(summary, {top, 0, sum, peaks});
      return;
    }
    EACH_ROW(k) sum += batch.has[k] ? exponential(batch.rows[k].elements[i] - top) : 0.0f;
    summary.spread = is_first ? sum : fma(summary.spread, exponential(summary.center - top), sum);
    summary.center = top;
    return;
  }
  EACH_ROW(k) summary.count += batch.has[k] ? 1.0f : 0.0f;
  if (is_first) {
    EACH_ROW(k) summary.center += batch.has[k] ? batch.rows[k].elements[i] : 0.0f;
    summary.center = fast::divide(summary.center, max(summary.count, 1.0f));
  }
  EACH_ROW(k) {
    const float distance = batch.has[k] ? batch.rows[k].elements[i] - summary.center : 0.0f;
    summary.correction += distance;
    summary.spread = fma(distance, distance, summary.spread);
  }
}

struct Summaries {
  Summary columns[WIDTH];
};

inline Summaries summarize(device const T* x, Walk walk) {
  Summaries own;
  EACH_COLUMN(i) own.columns[i] = empty_summary();
  for (Index passed = 0; passed < walk.reach; passed += BATCH * walk.step) {
    if (walk.is_full(passed, BATCH)) {
      add_batch(own.columns[0], load_batch<true>(x, walk, passed), 0, passed == 0);
      continue;
    }
    const Batch batch = load_batch<false>(x, walk, passed);
    EACH_COLUMN(i) add_batch(own.columns[i], batch, i, passed == 0);
  }
  if (IS_SOFTMAX) return own;
  EACH_COLUMN(i) {
    const Summary sums = own.columns[i];
    own.columns[i] = moments(sums.center, sums.correction, sums.spread, sums.count);
  }
  return own;
}

#define MEETING_SLOTS (DOWN > 1 ? THREADS * WIDTH : 1)

inline void post(Summaries own, threadgroup Summary* slots, uint simd, uint lane) {
  if (DOWN == 1) return;
  EACH_COLUMN(i) slots[(((simd * WIDTH) + i) * 32) + lane] = own.columns[i];
  threadgroup_barrier(mem_flags::mem_threadgroup);
}

// Of column i, over the SIMD groups that share it.
inline Summary collect(Summaries own, int i, threadgroup const Summary* slots, uint simd, uint lane) {
  if (DOWN == 1) return own.columns[i];
  slots += (((simd / DOWN * DOWN * WIDTH) + i) * 32) + lane;
  Summary summary = slots[0];
  for (int down = 1; down < DOWN; ++down) summary = merged(summary, slots[down * WIDTH * 32]);
  return summary;
}

struct Maps {
  Map columns[WIDTH];
};

inline void write(device const T* x, device U* y, Walk walk, Maps maps) {
  Index passed = 0;
  for (; walk.is_full(passed, 1); passed += walk.step) {
    y[walk.first + passed] = U(maps.columns[0](float(x[walk.first + passed])));
  }
  for (; passed < walk.reach; passed += BATCH * walk.step) {
    Batch batch = load_batch<false>(x, walk, passed);
    EACH_ROW(k) {
      if (!batch.has[k]) continue;
      EACH_COLUMN(i) batch.rows[k].elements[i] = maps.columns[i](batch.rows[k].elements[i]);
      store(y + (walk.first + (passed + (k * walk.step))), batch.rows[k]);
    }
  }
}

[[max_total_threads_per_threadgroup(THREADS)]]
kernel void softmax_columns(device const T* x, device U* y, constant Columns& shape,
                            uint3 group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
                            uint lane [[thread_index_in_simdgroup]]) {
  threadgroup Summary slots[MEETING_SLOTS];
  const Walk walk = walk_of(shape, group, simd, lane);
  const Summaries own = summarize(x, walk);
  post(own, slots, simd, lane);
  Maps maps;
  EACH_COLUMN(i) maps.columns[i] = map_of(collect(own, i, slots, simd, lane), 0);
  write(x, y, walk, maps);
}

// The summaries have the shape (matrices, parts, pitch).
[[max_total_threads_per_threadgroup(THREADS)]]
kernel void summarize_columns(device const T* x, device Summary* summaries, constant Columns& shape,
                              uint3 group [[threadgroup_position_in_grid]],
                              uint simd [[simdgroup_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
  threadgroup Summary slots[MEETING_SLOTS];
  const Walk walk = walk_of(shape, group, simd, lane);
  const Summaries own = summarize(x, walk);
  post(own, slots, simd, lane);
  if (!walk.is_active) return;
  const Index at = (((walk.matrix * Index(shape.parts.value)) + walk.part) * Index(shape.pitch)) + walk.column;
  EACH_COLUMN(i) {
    if (walk.down == uint(i % DOWN)) summaries[at + i] = collect(own, i, slots, simd, lane);
  }
}

[[max_total_threads_per_threadgroup(THREADS)]]
kernel void map_columns(device const T* x, device const W* weight, device const W* bias, device U* y,
                        constant Columns& shape, device const STORED* summaries, device const STORED* variances,
                        uint3 group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
                        uint lane [[thread_index_in_simdgroup]]) {
  const Walk walk = walk_of(shape, group, simd, lane);
  if (walk.matrix >= Index(shape.matrices)) return;
  Maps maps;
  EACH_COLUMN(i) {
    Index fold = walk.column + i;
    const Index column = lane_split(fold, shape.columns);
    const Index slice = (walk.matrix * Index(shape.slices)) + lane_quotient(column, shape.columns_in_slice);
    const Map map = map_of(summary_at(summaries, variances, slice), shape.epsilon);
    const Index channel = lane_quotient(column, shape.columns_in_channel);
    maps.columns[i] = IS_SOFTMAX ? map : for_channel(map, weight, bias, channel);
  }
  write(x, y, walk, maps);
}
