// Copies up to 24 matrices into their columns of one. Neighbouring threadgroups take the same rows of different
// inputs, so that a line of the output is finished while it is in the cache.
//
//   ELEMENT  a word of the size that moves
//   RUN      words for each thread
#include "../ops/common.h"

#ifndef ELEMENT
#define ELEMENT uint4
#define RUN 2
#endif

using T = ELEMENT;

// As in src/ops/layout/cat.cpp.
struct Part {
  Divisor columns;
  long size;
  long row_stride;
  long column_stride;
  long first_column;
};

struct Parts {
  Divisor count;
  long output_columns;
  Part parts[24];
};

using Input = const device T*;

kernel void cat(device T* output, constant Parts& parts, Input in0, Input in1, Input in2, Input in3, Input in4, Input in5, Input in6, Input in7, Input in8, Input in9, Input in10, Input in11, Input in12, Input in13, Input in14, Input in15, Input in16, Input in17, Input in18, Input in19, Input in20, Input in21, Input in22, Input in23,
                uint3 group [[threadgroup_position_in_grid]], uint local [[thread_index_in_threadgroup]]) {
  Index chunk = flat_group(group);
  const Index which = split_off(chunk, parts.count);
  constant Part& part = parts.parts[which];
  const Index first = (chunk * THREADS * RUN) + Index(local);
  if (first >= Index(part.size)) return;

  const Input inputs[] = {in0, in1, in2, in3, in4, in5, in6, in7, in8, in9, in10, in11, in12, in13, in14, in15, in16, in17, in18, in19, in20, in21, in22, in23};
  Input input = in0;
#pragma unroll
  for (int i = 1; i < 24; ++i) input = which == i ? inputs[i] : input;

  T values[RUN] = {};
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    Index row = first + (i * THREADS);
    if (row >= Index(part.size)) continue;
    const Index column = split_off(row, part.columns);
    values[i] = input[(row * Index(part.row_stride)) + (column * Index(part.column_stride))];
  }
#pragma unroll
  for (int i = 0; i < RUN; ++i) {
    Index row = first + (i * THREADS);
    if (row >= Index(part.size)) continue;
    const Index column = split_off(row, part.columns);
    output[(row * Index(parts.output_columns)) + Index(part.first_column) + column] = values[i];
  }
}
