// What the products with a matrix in panels share. The macros follow `Projection`, in src/llm/projection.h:
//
//   OUTPUT       its type
//   ACCUMULATES
//   MATRICES     2 for a gate and the matrix that it multiplies, or else 1
//   ACTIVATION   of a gate
//   BIASES       bit `i` says that matrix `i` has one
#pragma once

#include "activation.h"
#include "panel.h"

#ifndef MATRICES
#define OUTPUT float
#define ACCUMULATES 0
#define MATRICES 2
#define ACTIVATION 0
#define BIASES 3
#endif

#define MATRIX_ARGUMENTS                                                                           \
  const device Word *words, const device T *scales, const device T *offsets, const device T *bias, \
      const device Word *up_words, const device T *up_scales, const device T *up_offsets, const device T *up_bias

#define ROW_OF(is_up, panel, lane) \
  PanelRow(is_up ? up_words : words, is_up ? up_scales : scales, is_up ? up_offsets : offsets, panel, lane)

// `product` and `up` are those of the two matrices. `output` is a vector's.
inline void finish(device OUTPUT* output, long row, float product, float up, const device T* bias,
                   const device T* up_bias) {
  if (ROWS % kPanelRows != 0 && row >= ROWS) return;
  if (BIASES & 1) product += float(bias[row]);
  if (BIASES & 2) up += float(up_bias[row]);
  if (MATRICES == 2) product = activate(ACTIVATION, product) * up;
  if (ACCUMULATES) product += float(output[row]);
  output[row] = OUTPUT(product);
}
