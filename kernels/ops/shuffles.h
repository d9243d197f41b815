// Shuffles that also take 64-bit integers, which Metal's do not.
#pragma once

#include "common.h"

template <typename V>
constexpr constant bool kIsLong = is_same_v<V, long> || is_same_v<V, ulong>;

#define DEFINE_SHUFFLE(name, builtin)                               \
  template <typename V>                                             \
  V name(V value, ushort operand) {                                 \
    if constexpr (kIsLong<V>) {                                     \
      const uint low = builtin(uint(value), operand);               \
      const uint high = builtin(uint(ulong(value) >> 32), operand); \
      return V((ulong(high) << 32) | low);                          \
    } else {                                                        \
      return builtin(value, operand);                               \
    }                                                               \
  }
DEFINE_SHUFFLE(from_lane, simd_shuffle)
DEFINE_SHUFFLE(from_lower_lane, simd_shuffle_up)
DEFINE_SHUFFLE(from_opposite_lane, simd_shuffle_xor)
