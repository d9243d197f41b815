// MLX's affine format: an element is `scale * level + bias`, with a scale and a bias for each group of neighbours.
// Levels fill 32-bit words from the low end. A thread takes eight elements.
//
//   ELEMENT    the type of the elements, the scales and the biases
//   BITS       in a level: 4 or 8
//   GROUP      elements in a group: 32, 64 or 128
//   ALIGNMENT  of the elements, in bytes
#include "../ops/common.h"

#ifndef ELEMENT
#define ELEMENT half
#define BITS 4
#define GROUP 64
#define ALIGNMENT 16
#endif

using T = ELEMENT;

constant constexpr int kLevelsInWord = 32 / BITS;
constant constexpr int kWords = 8 / kLevelsInWord;
constant constexpr uint kTopLevel = (1 << BITS) - 1;
constant constexpr int kLanesInGroup = GROUP / 8;

struct alignas(ALIGNMENT) Octet {
  T elements[8];
};

struct Grid {
  float scale;
  float bias;
};

// Level 0 is the extreme that is farther from zero, and the scale is adjusted so that zero is a level too.
inline Grid grid_for(float least, float most) {
  constexpr float kLeastStep = 1e-7F;
  const float step = max((most - least) / kTopLevel, kLeastStep);
  const bool rises = abs(least) > abs(most);
  const float anchor = rises ? least : most;
  const float scale = rises ? step : -step;
  const float steps_from_zero = rint(anchor / scale);
  if (steps_from_zero == 0) return {scale, 0};
  return {anchor / steps_from_zero, anchor};
}

kernel void quantize_grouped(device uint* words, device T* scales, device T* biases, const device Octet* input,
                             constant long& octets, uint3 group [[threadgroup_position_in_grid]],
                             uint local [[thread_index_in_threadgroup]]) {
  const Index index = (flat_group(group) * THREADS) + Index(local);
  const bool exists = index < Index(octets);
  const Octet octet = input[min(index, Index(octets) - 1)];
  float least = INFINITY;
  float most = -INFINITY;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    least = min(least, float(octet.elements[i]));
    most = max(most, float(octet.elements[i]));
  }
#pragma unroll
  for (ushort distance = 1; distance < kLanesInGroup; distance *= 2) {
    least = min(least, simd_shuffle_xor(least, distance));
    most = max(most, simd_shuffle_xor(most, distance));
  }
  if (!exists) return;

  const Grid grid = grid_for(least, most);
  uint packed[kWords] = {};
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const float level = min(max(rint((float(octet.elements[i]) - grid.bias) / grid.scale), 0.0F), float(kTopLevel));
    packed[i / kLevelsInWord] |= uint(int(level)) << (i % kLevelsInWord * BITS);
  }
#pragma unroll
  for (int i = 0; i < kWords; ++i) words[(index * kWords) + i] = packed[i];
  if (local % kLanesInGroup == 0) {
    scales[index / kLanesInGroup] = T(grid.scale);
    biases[index / kLanesInGroup] = T(grid.bias);
  }
}

kernel void dequantize_grouped(const device uint* words, const device T* scales, const device T* biases,
                               device Octet* output, constant long& octets,
                               uint3 group [[threadgroup_position_in_grid]],
                               uint local [[thread_index_in_threadgroup]]) {
  const Index index = (flat_group(group) * THREADS) + Index(local);
  if (index >= Index(octets)) return;
  const Index own_group = (flat_group(group) * (THREADS / kLanesInGroup)) + Index(local / kLanesInGroup);
  const float scale = float(scales[own_group]);
  const float bias = float(biases[own_group]);
  Octet octet;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const uint level = (words[(index * kWords) + (i / kLevelsInWord)] >> (i % kLevelsInWord * BITS)) & kTopLevel;
    octet.elements[i] = T(fma(float(int(level)), scale, bias));
  }
  output[index] = octet;
}
