// Reads the input of a product on the CPU. A SIMD group has a vector.
//
//   INPUT    its type
//   COLUMNS
//   NORM     whether it has an RMS norm
#pragma once

#include "../ops/common.h"

#ifndef NORM
#define INPUT float
#define NORM 1
#endif
#ifndef COLUMNS
#define COLUMNS 576
#endif

// Calls `use(first, x)` in every lane, for each 32 columns. `x` is the input times the norm's weight, or zero past the
// end. Returns the rest of the norm: a factor for them all.
template <typename Use>
float read_vector(const device INPUT* input, const device float* norm, float epsilon, uint lane, Use use) {
  float squares = 0;
  for (long first = 0; first < COLUMNS; first += 32) {
    float x = 0;
    if (COLUMNS % 32 == 0 || first + lane < COLUMNS) {
      x = input[first + lane];
      squares = fma(x, x, squares);
      if (NORM) x *= norm[first + lane];
    }
    use(first, x);
  }
  return NORM ? rsqrt(simd_sum(squares) / COLUMNS + epsilon) : 1;
}
