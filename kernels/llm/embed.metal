// Each token's row of a row-major matrix, times a scale.
//
//   T, BITS, GROUP, COLUMNS  as in matvec.metal
#include "order.h"

#ifndef T
#define T bfloat
#define BITS 4
#define GROUP 64
#define COLUMNS 1024
#endif

// As in src/llm/projection.cpp.
struct Lookup {
  int token_stride;
  float scale;
};

kernel void embed(constant Lookup& lookup, const device int* tokens,
                  const device conditional_t<BITS == 0, T, uint>* values, const device T* scales,
                  const device T* offsets, device float* output, uint2 position [[thread_position_in_grid]]) {
  take_turn();
  if (position.x >= COLUMNS) return;
  const ulong element = ulong(tokens[position.y * lookup.token_stride]) * COLUMNS + position.x;
#if BITS == 0
  const float value = float(values[element]);
#else
  const uint level = (values[element / (32 / BITS)] >> (position.x * BITS % 32)) & ((1U << BITS) - 1);
  const float value = fma(float(scales[element / GROUP]), float(level), float(offsets[element / GROUP]));
#endif
  output[ulong(position.y) * COLUMNS + position.x] = value * lookup.scale;
}
