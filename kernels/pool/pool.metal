// Max and average pooling. The macros are those of window.h, and:
//
//   WIDTH          outputs that a thread takes: channels in `pool_direct`, and neighbours in a row in `pool_runs`
//   CHANNELS_LAST  whether `inner` is the channels, or else 1
//   IS_FLAT        whether there is no depth
//   STRIDE_W       the stride along a row, or 0 if only the launch knows
//   PADDING_W      the padding along a row, for `pool_runs`
//   BY_LINE        whether a SIMD group walks one line of outputs, so that all else is the same for its lanes
//   TEAM           lanes that share a wide window, taking the elements of each row in turn
#include "window.h"

#ifndef WIDTH
#define WIDTH 4
#define CHANNELS_LAST 0
#define IS_FLAT 1
#define STRIDE_W 2
#define PADDING_W 0
#define BY_LINE 0
#define TEAM 1
#endif

// A line is the outputs that are neighbours in memory: a row, or the channels of a pixel.
struct Lines {
  long count;
  // In threads, or in blocks if BY_LINE.
  Divisor length;
};

constant constexpr int kBlock = 1024;

#define EACH_OUTPUT(i) _Pragma("unroll") for (int i = 0; i < WIDTH; ++i)
#if TAPS_D && TAPS_H
#define UNROLL_ROWS _Pragma("unroll")
#else
#define UNROLL_ROWS
#endif
#if TAPS_W
#define UNROLL_ROW _Pragma("unroll")
#elif ON_CPU
#define UNROLL_ROW
#else
#define UNROLL_ROW _Pragma("unroll 4")
#endif

// What the outputs of a line share.
struct Line {
  Index number;
  // The position in the input at which their image starts.
  Index image;
  Index column;
  Span d;
  Span h;
};

inline Line line_of(constant Windows& windows, Index number) {
  Line line;
  line.number = number;
  line.column = CHANNELS_LAST ? lane_split(number, windows.axes[2].output) : 0;
  line.h = span_of<TAPS_H>(windows, 1, lane_split(number, windows.axes[1].output));
  line.d = IS_FLAT ? Span{0, 1, 1, 1, 0, 1} : span_of<TAPS_D>(windows, 0, lane_split(number, windows.axes[0].output));
  line.image = position_of(windows, number * Index(windows.axes[0].input), 0, 0);
  return line;
}

inline Span row_span(constant Windows& windows, Index column) {
  return span_of<TAPS_W>(windows, 2, column, STRIDE_W > 0 ? STRIDE_W : Index(windows.axes[2].stride));
}

// `at` is a channel, or else a column.
inline void pool_one(device const T* x, device T* y, device long* indices, constant Windows& windows, Line line,
                     Index at, Index member) {
  const Index inner = CHANNELS_LAST ? Index(windows.inner) : 1;
  const Index channel = CHANNELS_LAST ? at : 0;
  const Span w = row_span(windows, CHANNELS_LAST ? line.column : at);
  // On a GPU, a loop along a row visits only what is inside the input, and needs no tests.
  constexpr bool kIsClipped = TAPS_W == 0 && !ON_CPU;
  const Index inside = lane_quotient(max(w.end - w.first, Index(0)) + w.step - 1, windows.axes[2].dilation);
  const Index taps = TAPS_W ? TAPS_W : (kIsClipped ? inside : w.taps);
  Pooled pooled[WIDTH];
  EACH_OUTPUT(i) pooled[i] = nothing_pooled(windows, line.d, line.h, w);
  UNROLL_ROWS for (Index d = 0; d < (TAPS_D ? TAPS_D : line.d.taps); ++d) {
    UNROLL_ROWS for (Index h = 0; h < (TAPS_H ? TAPS_H : line.h.taps); ++h) {
      const bool has_row = line.d.has(line.d.at(d)) & line.h.has(line.h.at(h));
      const Index row = has_row ? position_of(windows, line.d.at(d), line.h.at(h), 0) : 0;
      if (kIsClipped && !has_row) continue;
      UNROLL_ROW for (Index tap = member; tap < taps; tap += TEAM) {
        const bool is_inside = kIsClipped || (has_row & w.has(w.at(tap)));
        // On the CPU all the lanes may agree, and a branch then beats a mask.
        if (BY_LINE && CHANNELS_LAST && !is_inside) continue;
        const Index position = row + w.at(tap);
        const auto pack = load_if<Pack<T, WIDTH>>(is_inside, x, ((line.image + position) * inner) + channel);
        EACH_OUTPUT(i) pooled[i].take(is_inside, pack.elements[i], position);
      }
    }
  }

  for (ushort distance = TEAM / 2; distance > 0; distance /= 2) EACH_OUTPUT(i) pooled[i].join(distance);
  if (member != 0) return;
  const Index output = (line.number * (CHANNELS_LAST ? inner : Index(windows.axes[2].output.value))) + at;
  Pack<T, WIDTH> results;
  EACH_OUTPUT(i) results.elements[i] = pooled[i].result(windows, line.d, line.h, w);
  *reinterpret_cast<device Pack<T, WIDTH>*>(y + output) = results;
  if (HAS_INDICES) EACH_OUTPUT(i) indices[output + i] = pooled[i].index;
}

#if HAS_INDICES
#define INDICES_ARGUMENT , device long* indices
#else
#define INDICES_ARGUMENT
#define indices static_cast<device long*>(nullptr)
#endif

// Any windows. A thread, or a team, takes one for WIDTH channels.
kernel void pool_direct(device const T* x, constant Windows& windows, constant Lines& lines,
                        device T* y INDICES_ARGUMENT, uint3 group [[threadgroup_position_in_grid]],
                        uint simd [[simdgroup_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
  const Index tile = (flat_group(group) * (THREADS / 32)) + Index(simd);
  Index number = BY_LINE ? tile : (tile * (32 / TEAM)) + Index(lane / TEAM);
  const Index along = lane_split(number, lines.length);
  if (number >= Index(lines.count)) return;
  const Line line = line_of(windows, number);
#if BY_LINE
  const Index end = min((along + 1) * kBlock, Index(CHANNELS_LAST ? windows.inner : windows.axes[2].output.value));
  for (Index first = along * kBlock; first < end; first += 32) {
    if (first + Index(lane) < end) pool_one(x, y, indices, windows, line, first + Index(lane), 0);
  }
#else
  pool_one(x, y, indices, windows, line, along * WIDTH, Index(lane % TEAM));
#endif
}

#if (STRIDE_W == 1 || STRIDE_W == 2 || STRIDE_W == 4) && TAPS_W
// Small windows on rows of whole packs. A thread takes WIDTH neighbours: each of their rows is one pack, and a few
// elements on either side of it.
kernel void pool_runs(device const T* x, constant Windows& windows, constant Lines& lines, device T* y INDICES_ARGUMENT,
                      uint3 group [[threadgroup_position_in_grid]], uint thread_index [[thread_index_in_threadgroup]]) {
  constexpr int kPack = WIDTH * STRIDE_W;
  constexpr int kReach = ((WIDTH - 1) * STRIDE_W) + TAPS_W;
  Index number = (flat_group(group) * THREADS) + Index(thread_index);
  const Index column = lane_split(number, lines.length) * WIDTH;
  if (number >= Index(lines.count)) return;
  const Line line = line_of(windows, number);
  const Index start = column * STRIDE_W;

  Pooled pooled[WIDTH];
  EACH_OUTPUT(i) pooled[i] = nothing_pooled(windows, line.d, line.h, row_span(windows, column + i));
  UNROLL_ROWS for (Index d = 0; d < (TAPS_D ? TAPS_D : line.d.taps); ++d) {
    UNROLL_ROWS for (Index h = 0; h < (TAPS_H ? TAPS_H : line.h.taps); ++h) {
      const bool has_row = line.d.has(line.d.at(d)) & line.h.has(line.h.at(h));
      const Index row = has_row ? position_of(windows, line.d.at(d), line.h.at(h), start) : 0;
      const auto pack = load_if<Pack<T, kPack>>(has_row, x, line.image + row);
#pragma unroll
      for (int k = 0; k < kReach; ++k) {
        const int offset = k - PADDING_W;
        const bool is_packed = offset >= 0 && offset < kPack;
        const bool is_inside =
            has_row & (is_packed || (start + offset >= 0 && start + offset < Index(windows.axes[2].input)));
        const T element = is_packed ? pack.elements[offset] : load_if<T>(is_inside, x, line.image + row + offset);
        EACH_OUTPUT(i) {
          if (k >= i * STRIDE_W && k < (i * STRIDE_W) + TAPS_W) pooled[i].take(is_inside, element, row + offset);
        }
      }
    }
  }

  const Index output = (line.number * Index(windows.axes[2].output.value)) + column;
  Pack<T, WIDTH> results;
  EACH_OUTPUT(i) results.elements[i] = pooled[i].result(windows, line.d, line.h, row_span(windows, column + i));
  *reinterpret_cast<device Pack<T, WIDTH>*>(y + output) = results;
  if (HAS_INDICES) EACH_OUTPUT(i) indices[output + i] = pooled[i].index;
}
#endif
