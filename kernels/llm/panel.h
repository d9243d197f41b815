// A matrix on the CPU, where a SIMD group is one vector program. A threadgroup is one SIMD group, and each lane has a
// row of a *panel* of 32 rows. A panel's values, scales and offsets are each transposed, so that every load is
// contiguous.
//
//   T              the type of the values, or of the scales and offsets
//   BITS, GROUP    as in kernels/quantize/grouped.metal, or 0
//   ROWS, COLUMNS
#pragma once

#include "../ops/common.h"

#ifndef COLUMNS
#define T half
#define BITS 4
#define GROUP 64
#define ROWS 576
#define COLUMNS 576
#endif

constant constexpr int kPanelRows = 32;
constant constexpr int kPanels = (ROWS + kPanelRows - 1) / kPanelRows;

#if BITS
using Word = uint;
constant constexpr int kColumnsInWord = 32 / BITS;
constant constexpr int kGroups = COLUMNS / GROUP;
constant constexpr uint kTopLevel = (1 << BITS) - 1;
#else
using Word = T;
constant constexpr int kColumnsInWord = 1;
constant constexpr int kGroups = 0;
#endif
constant constexpr int kWords = COLUMNS / kColumnsInWord;

struct PanelRow {
  const device Word* words;
  const device T* scales;
  const device T* offsets;

  PanelRow() = default;
  PanelRow(const device Word* all_words, const device T* all_scales, const device T* all_offsets, long panel, uint row)
      : words(all_words + panel * kWords * kPanelRows + row),
        scales(all_scales + panel * kGroups * kPanelRows + row),
        offsets(all_offsets + panel * kGroups * kPanelRows + row) {}

  Word word(long index) const { return words[index * kPanelRows]; }
  float scale(long group) const { return scales[group * kPanelRows]; }
  float offset(long group) const { return offsets[group * kPanelRows]; }

  // Calls `use(column, weight)` for each of these columns, which are whole groups.
  template <typename Use>
  void unpack(int begin, int end, Use use) const {
#if BITS
    for (int group = begin / GROUP; group < end / GROUP; ++group) {
      const float step = scale(group);
      const float least = offset(group);
#pragma unroll 1
      for (int column = group * GROUP; column < (group + 1) * GROUP; column += kColumnsInWord) {
        const uint levels = word(uint(column) / kColumnsInWord);
#pragma unroll
        for (int i = 0; i < kColumnsInWord; ++i) {
          use(column + i, fma(float(int(levels >> (i * BITS) & kTopLevel)), step, least));
        }
      }
    }
#else
    for (int column = begin; column < end; ++column) use(column, float(word(column)));
#endif
  }
};
