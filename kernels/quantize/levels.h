// Reads the levels of grouped.metal's format for a product. It needs T and BITS.
#pragma once

#include "../ops/common.h"

constant constexpr int kLevelsInWord = 32 / BITS;

// A level is neither shifted to the low end nor, on a GPU, converted. It is masked where it lies, and put under an
// exponent. That makes a *term*, level / unit_of(i) plus an offset, and the sums make up for both.
//
// An offset of 1 costs a sum 8 of its 24 bits, which only a 16-bit result can spare. Otherwise each term loses its own.
constant constexpr bool kKeepsOffset = BITS == 4 && sizeof(T) == 2 && !ON_CPU;

constexpr float unit_of(int i) { return kKeepsOffset ? (i % 2 == 0 ? 256 : 16) : 1.0F / (1 << (i * BITS % 16)); }

inline float term_of(uint word, int i, float one) {
  if (kKeepsOffset) {
    const uint byte_at_top = i < 4 ? word << (15 - i / 2 * 8) : word >> (i / 2 * 8 - 15);
    return as_type<float>((byte_at_top & (0xF << (15 + i % 2 * 4))) | as_type<uint>(one));
  }
  const uint bits = (word >> (i * BITS / 16 * 16)) & (((1U << BITS) - 1) << (i * BITS % 16));
  return ON_CPU ? float(int(bits)) : as_type<float>(bits | as_type<uint>(one * 0x1p23F)) - 0x1p23F;
}
