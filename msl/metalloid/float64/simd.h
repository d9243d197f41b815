// float64 across the lanes of a SIMD group.
#pragma once

#include <metalloid/float64/type.h>

namespace metalloid {

// They are templates so that a `long` is refused, where a function would convert it.
#define METALLOID_FLOAT64_SHUFFLE(name)                                                          \
  template <typename Real>                                                                       \
  metal::enable_if_t<metal::is_same_v<Real, float64>, float64> name(Real data, ushort operand) { \
    return from_bits(as_type<ulong>(metal::name(as_type<uint2>(data.bits), operand)));           \
  }

METALLOID_FLOAT64_SHUFFLE(simd_broadcast)
METALLOID_FLOAT64_SHUFFLE(simd_shuffle)
METALLOID_FLOAT64_SHUFFLE(simd_shuffle_down)
METALLOID_FLOAT64_SHUFFLE(simd_shuffle_rotate_down)
METALLOID_FLOAT64_SHUFFLE(simd_shuffle_rotate_up)
METALLOID_FLOAT64_SHUFFLE(simd_shuffle_up)
METALLOID_FLOAT64_SHUFFLE(simd_shuffle_xor)
#undef METALLOID_FLOAT64_SHUFFLE

namespace binary64 {

enum class Combiner { sum, min, max };

/// Over the active lanes. A whole group takes a butterfly of five steps, and any other takes its lanes in turn.
template <Combiner kCombiner, typename Real>
Real combine_lanes(Real data) {
  const uint active = uint(metal::simd_vote::vote_t(metal::simd_active_threads_mask()));
  const bool is_whole = active == 0xffffffff;
  const ushort lane = ushort(metal::simd_prefix_exclusive_sum(1u));
  const uint2 own = as_type<uint2>(to_bits(data));
  Real total = from_bits<Real>(as_type<ulong>(metal::simd_broadcast_first(own)));
  if (is_whole) total = data;
#pragma clang loop unroll(disable)
  for (uint left = is_whole ? 31 : active & (active - 1); left != 0; left &= left - 1) {
    const ushort step = ushort(metal::ctz(left));
    const uint2 sent = is_whole ? as_type<uint2>(to_bits(total)) : own;
    const Real other =
        from_bits<Real>(as_type<ulong>(metal::simd_shuffle(sent, is_whole ? lane ^ (16 >> step) : step)));
    if constexpr (kCombiner == Combiner::sum) {
      total = total + other;
    } else {
      total = kCombiner == Combiner::min ? metal::min(total, other) : metal::max(total, other);
    }
  }
  return total;
}

}  // namespace binary64

#define METALLOID_FLOAT64_COMBINE(name, combiner)                                \
  template <typename Real>                                                       \
  metal::enable_if_t<metal::is_same_v<Real, float64>, float64> name(Real data) { \
    return binary64::combine_lanes<binary64::Combiner::combiner>(data);          \
  }

METALLOID_FLOAT64_COMBINE(simd_max, max)
METALLOID_FLOAT64_COMBINE(simd_min, min)
METALLOID_FLOAT64_COMBINE(simd_sum, sum)
#undef METALLOID_FLOAT64_COMBINE

}  // namespace metalloid

METALLOID_FLOAT64_EXPORT(simd_broadcast)
METALLOID_FLOAT64_EXPORT(simd_max)
METALLOID_FLOAT64_EXPORT(simd_min)
METALLOID_FLOAT64_EXPORT(simd_shuffle)
METALLOID_FLOAT64_EXPORT(simd_shuffle_down)
METALLOID_FLOAT64_EXPORT(simd_shuffle_rotate_down)
METALLOID_FLOAT64_EXPORT(simd_shuffle_rotate_up)
METALLOID_FLOAT64_EXPORT(simd_shuffle_up)
METALLOID_FLOAT64_EXPORT(simd_shuffle_xor)
METALLOID_FLOAT64_EXPORT(simd_sum)
