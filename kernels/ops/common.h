// What the ops' kernels share. src/ops/support/builtin_launch.h is the host's side, and defines these:
//
//   ON_CPU          whether the device is the CPU, where a SIMD group's lanes are one wide access already
//   WIDE            whether an index can need 64 bits
//   THREADS         in a threadgroup
//   HALF_PRECISION  whether the caller lets floats be computed as halves
//   FLOAT64         0 if no operand is float64; 1 if `double` serves for it; 2 if integers must
#pragma once

#include <metal_stdlib>

using namespace metal;

// So that each file also compiles alone.
#ifndef THREADS
#define ON_CPU 0
#define WIDE 0
#define THREADS 256
#define HALF_PRECISION 0
#define FLOAT64 0
#endif

// REAL_CONSTANT(T, 0.1) is a decimal literal with as many of its digits as T can hold.
#if FLOAT64 == 0
template <typename Type>
constexpr constant bool is_real64_v = false;
#define REAL_CONSTANT(type, literal) type(literal)
#else
#include <metalloid/float64.h>
#if FLOAT64 == 1
using Real64 = double;
#define REAL_CONSTANT(type, literal) type(literal##L)

// The standard library leaves these out.
inline double simd_sum(double x) { return metalloid::binary64::combine_lanes<metalloid::binary64::Combiner::sum>(x); }
inline double simd_min(double x) { return metalloid::binary64::combine_lanes<metalloid::binary64::Combiner::min>(x); }
inline double simd_max(double x) { return metalloid::binary64::combine_lanes<metalloid::binary64::Combiner::max>(x); }
#else
using Real64 = metalloid::float64;
#define REAL_CONSTANT(type, literal) type(literal##_f64)
#endif
template <typename Type>
constexpr constant bool is_real64_v = is_same_v<Type, Real64>;
#endif

// Without WIDE, every operand has fewer than 2^30 elements, and so has the grid.
#if WIDE
using Index = long;
#else
using Index = int;
#endif

// A grid that is too long for one row of groups is folded into several, and the last may overshoot.
inline Index flat_group(uint3 group) { return WIDE ? Index(group.x + (long(group.y) << 21)) : Index(group.x); }

// The type in which elements of type T are computed and summed.
template <typename Type>
using Accumulator = conditional_t<is_same_v<Type, half> || is_same_v<Type, bfloat>, float, Type>;

// Neighbouring elements that move as one.
template <typename Type, int Width>
struct alignas(sizeof(Type) * Width) Pack {
  Type elements[Width];
};

struct Divisor {
  long value;
  uint multiplier;
  uint shift;
};

// `n` is not negative. The CPU's compiler sees patterns through a plain division, and through nothing else.
inline Index quotient(Index n, constant Divisor& divisor) {
  if (WIDE) return n / Index(divisor.value);
  if (ON_CPU) return Index(uint(n) / uint(divisor.value));
  return Index((mulhi(uint(n), divisor.multiplier) + uint(n)) >> divisor.shift);
}

// Returns the remainder, and leaves the quotient in `n`.
inline Index split_off(thread Index& n, constant Divisor& divisor) {
  const Index whole = n;
  n = quotient(whole, divisor);
  return whole - (n * Index(divisor.value));
}
