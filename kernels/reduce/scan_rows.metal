// Scans rows. A team takes one span of one row. Besides the macros of scan.h:
//
//   LANES   threads in a team
//   WIDTH   elements in a pack. The input has at least one
//   UNROLL  packs that a thread takes in one step
//   PEEL    whether a span can start or end between two packs
#include "scan.h"

// The threads of a team that are in one SIMD group.
constexpr constant int kSegment = LANES < 32 ? LANES : 32;

template <typename V>
V sum_up_to_lane(V value, int place) {
  if constexpr (is_same_v<V, float> && kSegment == 32) {
    return simd_prefix_inclusive_sum(value);
  } else {
#pragma unroll
    for (int distance = 1; distance < kSegment; distance *= 2) {
      const V lower = from_lower_lane(value, ushort(distance));
      value = place >= distance ? lower + value : value;
    }
    return value;
  }
}

kernel void scan_rows(SCAN_BUFFERS, THREAD_POSITION) {
  const Team<LANES> team(group, simd, lane);
  const Index spans = Index(pass.outer * pass.splits.value);
  const Index size = Index(pass.outer * pass.length);
  const int place = int(lane % kSegment);
  const int segment = int(simd % ((LANES + 31) / 32));

  // Other spare teams repeat the last span and write nothing, as they must reach the shuffles or the barrier.
  if (LANES == 32 && team.number >= spans) return;
  const Index turn = min(team.number, spans - 1);
  // The spans that were summed last are still in the cache.
  const Index span = CARRIES ? spans - 1 - turn : turn;
  Index row = span;
  Running<Value> carry = {Value(0), Value(0)};
  const Index begin = split_off(row, pass.splits) * Index(pass.span);
#if CARRIES
  if (begin > 0) carry.sum = carries[span - 1];
#endif
  const Index start = (row * Index(pass.length)) + begin;
  const Index end = start + (team.number < spans ? min(Index(pass.span), Index(pass.length) - begin) : 0);
  // The array's last elements may not fill a pack. They are left to the end.
  const Index stop = PEEL ? min(end, size / WIDTH * WIDTH) : end;
  // What is read past the span's end reaches no result. The CPU would rather read on than clamp.
  const Index last_pack = min(ON_CPU ? size : stop + WIDTH - 1, size) / WIDTH - 1;
  const Index reach = Index(min(pass.span, pass.length)) + (PEEL ? WIDTH - 1 : 0);

  threadgroup Value totals[2][THREADS / 32];
  for (Index step = 0; step * (LANES * UNROLL * WIDTH) < reach; ++step) {
    const Index first = (start / WIDTH) + (step * (LANES * UNROLL)) + (segment * 32 * UNROLL) + place;
    Pack<T, WIDTH> loaded[UNROLL];
#pragma unroll
    for (int i = 0; i < UNROLL; ++i) {
      loaded[i] = reinterpret_cast<device const Pack<T, WIDTH>*>(input)[min(first + (i * kSegment), max(last_pack, Index(0)))];
    }

    // Sums within each pack, and of all that the segment has before it.
    Value sums[UNROLL][WIDTH];
    Value before[UNROLL];
    Value total = Value(0);
#pragma unroll
    for (int i = 0; i < UNROLL; ++i) {
      const Index at = (first + (i * kSegment)) * WIDTH;
#pragma unroll
      for (int j = 0; j < WIDTH; ++j) sums[i][j] = value_of(loaded[i].elements[j]);
      if (PEEL && i == 0) {
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) sums[i][j] = at + j >= start ? sums[i][j] : Value(0);
      }
#pragma unroll
      for (int j = 1; j < WIDTH; ++j) sums[i][j] = sums[i][j - 1] + sums[i][j];

      const Value through = sum_up_to_lane(!PEEL || at < stop ? sums[i][WIDTH - 1] : Value(0), place);
      if (WIDTH == 1) {
        sums[i][0] = through;
        before[i] = total;
      } else {
        const Value lower = from_lower_lane(through, 1);
        before[i] = place == 0 ? total : total + lower;
      }
      total = total + from_lane(through, ushort(kSegment == 32 ? 31 : lane | (kSegment - 1)));
    }

    Value base = carry.sum;
    if (LANES > 32) {
      // Two sets take turns, so one barrier a step is enough.
      if (lane == 0) totals[step & 1][simd] = total;
      threadgroup_barrier(mem_flags::mem_threadgroup);
      total = Value(0);
#pragma unroll
      for (int other = 0; other < LANES / 32; ++other) {
        if (other == segment) base = base + total;
        total = total + totals[step & 1][simd - segment + other];
      }
    }
    carry.add(total);

#pragma unroll
    for (int i = 0; i < UNROLL; ++i) {
      const Index pack = first + (i * kSegment);
      const Index at = pack * WIDTH;
      Pack<OUT, WIDTH> results;
#pragma unroll
      for (int j = 0; j < WIDTH; ++j) results.elements[j] = OUT((base + before[i]) + sums[i][j]);
      if ((!PEEL || at >= start) && at + WIDTH <= stop) {
        reinterpret_cast<device Pack<OUT, WIDTH>*>(output)[pack] = results;
      } else if (PEEL && at < stop) {
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) {
          if (at + j >= start && at + j < stop) output[at + j] = results.elements[j];
        }
      }
    }
  }

  if (PEEL && team.member == 0) {
#pragma clang loop unroll(disable)
    for (Index at = max(start, stop); at < end; ++at) {
      carry.add(value_of(input[at]));
      output[at] = OUT(carry.sum);
    }
  }
}
