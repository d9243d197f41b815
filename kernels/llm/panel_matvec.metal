// A few vectors times a matrix in panels. Each weight is used as it is loaded, and no sum crosses lanes.
//
//   PANELS  of each matrix, that a threadgroup reads side by side. A core fetches several long streams of memory faster
//           than one, so they lie far apart, and the next threadgroup has the panel after each
#include "panel_product.h"
#include "read_vector.h"

#ifndef PANELS
#define PANELS 2
#endif

constant constexpr int kThreadgroups = (kPanels + PANELS - 1) / PANELS;
constant constexpr int kStreams = PANELS * MATRICES;

// A vector, as `prepare` leaves it for `multiply`. That is without its norm's factor, which `prepare` returns.
struct Factors {
  float x[(COLUMNS + 31) / 32 * 32];
  float group_sums[kGroups + 1];
};

#if BITS

// A level is masked where it lies in its half of a word, which saves a shift, and x is divided to make up for that.
constexpr uint place_of(uint column) { return column * BITS % 16; }

inline float prepare(threadgroup Factors& factors, const device INPUT* input, const device float* norm, float epsilon,
                     uint lane) {
  float sum = 0;
  return read_vector(input, norm, epsilon, lane, [&](long first, float x) {
    factors.x[first + lane] = x / float(1 << place_of(lane));
    sum += x;
    if ((first + 32) % GROUP != 0) return;
    const float whole = simd_sum(sum);
    if (lane == 0) factors.group_sums[first / GROUP] = whole;
    sum = 0;
  });
}

// Over a group, the sum of x (scale level + offset) is scale times the sum of x level, plus offset times that of x.
inline void multiply(thread float* totals, const thread PanelRow* rows, const threadgroup Factors& factors) {
  constexpr int kWordsInGroup = GROUP / kColumnsInWord;
#pragma unroll 1
  for (long group = 0; group < kGroups; ++group) {
#pragma unroll
    for (int s = 0; s < kStreams; ++s) {
      float sum = 0;
#pragma unroll 1
      for (long index = group * kWordsInGroup; index < (group + 1) * kWordsInGroup; ++index) {
        const uint levels = rows[s].word(index);
#pragma unroll
        for (int i = 0; i < kColumnsInWord; ++i) {
          const uint level = (i * BITS < 16 ? levels : levels >> 16) & (kTopLevel << place_of(i));
          sum = fma(float(int(level)), factors.x[index * kColumnsInWord + i], sum);
        }
      }
      totals[s] = fma(rows[s].scale(group), sum, fma(rows[s].offset(group), factors.group_sums[group], totals[s]));
    }
  }
}

#else

inline float prepare(threadgroup Factors& factors, const device INPUT* input, const device float* norm, float epsilon,
                     uint lane) {
  return read_vector(input, norm, epsilon, lane, [&](long first, float x) { factors.x[first + lane] = x; });
}

inline void multiply(thread float* totals, const thread PanelRow* rows, const threadgroup Factors& factors) {
#pragma unroll 1
  for (long column = 0; column < COLUMNS; ++column) {
#pragma unroll
    for (int s = 0; s < kStreams; ++s) totals[s] = fma(float(rows[s].word(column)), factors.x[column], totals[s]);
  }
}

#endif

kernel void panel_matvec(MATRIX_ARGUMENTS, device OUTPUT* output, const device INPUT* input, const device float* norm,
                         constant float& epsilon, constant long& vectors, uint group [[threadgroup_position_in_grid]],
                         uint lane [[thread_index_in_simdgroup]]) {
  threadgroup Factors factors;
  const auto panel_of = [&](int i) { return long(group) + i * kThreadgroups; };
  PanelRow rows[kStreams];
#pragma unroll
  for (int s = 0; s < kStreams; ++s) rows[s] = ROW_OF(s >= PANELS, min(panel_of(s % PANELS), long(kPanels - 1)), lane);

  // The first vector brings the panels into the cache for the others.
  for (long vector = 0; vector < vectors; ++vector) {
    const float factor = prepare(factors, input + vector * COLUMNS, norm, epsilon, lane);
    simdgroup_barrier(mem_flags::mem_threadgroup);
    float totals[kStreams] = {};
    multiply(totals, rows, factors);
    simdgroup_barrier(mem_flags::mem_threadgroup);
#pragma unroll
    for (int i = 0; i < PANELS; ++i) {
      if (panel_of(i) >= kPanels) continue;
      finish(output + vector * ROWS, panel_of(i) * kPanelRows + lane, totals[i] * factor,
             totals[kStreams - PANELS + i] * factor, bias, up_bias);
    }
  }
}
