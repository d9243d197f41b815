// Packs vectors for panel_matmul.metal, as floats of shape (slabs, threadgroups, DEPTH). A threadgroup has a vector,
// and those that fill the last block repeat the last one.
#include "read_vector.h"

#ifndef DEPTH
#define DEPTH 128
#endif

kernel void panel_inputs(device float* packed, const device INPUT* input, const device float* norm,
                         constant float& epsilon, constant long& vectors, uint group [[threadgroup_position_in_grid]],
                         uint groups [[threadgroups_per_grid]], uint lane [[thread_index_in_simdgroup]]) {
  input += min(long(group), vectors - 1) * COLUMNS;
  packed += long(group) * DEPTH + lane;
  const float factor = NORM ? read_vector(input, norm, epsilon, lane, [](long, float) {}) : 1;
  read_vector(input, norm, epsilon, lane,
              [&](long first, float x) { packed[first / DEPTH * groups * DEPTH + first % DEPTH] = x * factor; });
}
