// The bias, gate or residual after a product that the op library has computed.
//
//   T, OUT  the types of the product and the result
//   WIDTH   elements in a pack
//   BIAS, GATED, ACTIVATION, ACCUMULATES  as in src/llm/projection.h
#include "activation.h"
#include "order.h"

#ifndef T
#define T bfloat
#define OUT float
#define WIDTH 4
#define BIAS 1
#define GATED 1
#define ACTIVATION 0
#define ACCUMULATES 0
#endif

using Chunk = Pack<T, WIDTH>;

kernel void finish_product(constant uint& packs_in_row, const device Chunk* product, const device Chunk* bias,
                           const device Chunk* up_product, const device Chunk* up_bias, device Pack<OUT, WIDTH>* output,
                           uint2 position [[thread_position_in_grid]]) {
  take_turn();
  if (position.x >= packs_in_row) return;
  const ulong pack = ulong(position.y) * packs_in_row + position.x;
  const Chunk values = product[pack];
  Chunk added = {}, up_values = {}, up_added = {};
  Pack<OUT, WIDTH> results = {};
  if (BIAS) added = bias[position.x];
  if (GATED) up_values = up_product[pack];
  if (GATED && BIAS) up_added = up_bias[position.x];
  if (ACCUMULATES) results = output[pack];
#pragma unroll
  for (int j = 0; j < WIDTH; ++j) {
    const float value = float(values.elements[j]) + float(added.elements[j]);
    const float up = float(up_values.elements[j]) + float(up_added.elements[j]);
    results.elements[j] = OUT(GATED ? activate(ACTIVATION, value) * up : value + float(results.elements[j]));
  }
  output[pack] = results;
}
