// What each element-wise op does to one element. T is float, Real64, bool or an integer: halves come as floats.
//
// A fused kernel takes only the definitions that it uses, so each must be a paragraph with no blank line in it.
#pragma once

#include "special.h"

namespace op {

// Signed overflow is undefined, so integers wrap in an unsigned type.
template <typename T>
using Wrapping = conditional_t<is_integral_v<T>, conditional_t<sizeof(T) == 8, ulong, uint>, T>;

template <typename T>
T add(T a, T b) {
  return T(Wrapping<T>(a) + Wrapping<T>(b));
}

template <typename T>
T sub(T a, T b) {
  return T(Wrapping<T>(a) - Wrapping<T>(b));
}

template <typename T>
T mul(T a, T b) {
  return T(Wrapping<T>(a) * Wrapping<T>(b));
}

template <typename T>
T neg(T x) {
  return T(-Wrapping<T>(x));
}

template <typename T>
T add_scaled(T a, T b, T alpha) {
  if constexpr (is_integral_v<T>) {
    return op::add(a, op::mul(alpha, b));
  } else {
    return fma(alpha, b, a);
  }
}

template <typename T>
T sub_scaled(T a, T b, T alpha) {
  return op::add_scaled(a, b, op::neg(alpha));
}

template <typename T>
T axpy(T x, T y, T alpha) {
  return op::add_scaled(y, x, alpha);
}

template <typename T>
T div(T a, T b) {
  return a / b;
}

// An integer divided by 0 is 0, and the least one divided by -1 wraps.
template <typename T>
T div_trunc(T a, T b) {
  if constexpr (is_integral_v<T>) {
    const bool negates = is_signed_v<T> && b == T(-1);
    const T ratio = a / choose(b == 0 || negates, T(1), b);
    return choose(b == 0, T(0), choose(negates, op::neg(a), ratio));
  } else {
    return precise::trunc(a / b);
  }
}

// It has the sign of `a`.
template <typename T>
T remainder_trunc(T a, T b) {
  if constexpr (is_integral_v<T>) {
    return choose(b == 0, T(0), op::sub(a, op::mul(b, op::div_trunc(a, b))));
  } else {
    return precise::fmod(a, b);
  }
}

// Whether the truncated quotient that leaves `rest` is above the true one.
template <typename T>
bool rounds_up(T rest, T b) {
  return rest != T(0) && (rest < T(0)) != (b < T(0));
}

template <typename T>
T remainder(T a, T b) {
  const T rest = op::remainder_trunc(a, b);
  return choose(rounds_up(rest, b), op::add(rest, b), rest);
}

template <typename T>
T div_floor(T a, T b) {
  const T rest = op::remainder_trunc(a, b);
  const T excess = T(int(rounds_up(rest, b)));
  if constexpr (is_integral_v<T>) {
    return op::sub(op::div_trunc(a, b), excess);
  } else {
    // The floor of the rounded quotient could be one too large. This is an integer but for its rounding.
    const T nearly = ((a - rest) / b) - excess;
    const T below = precise::floor(nearly);
    const T whole = choose(nearly - below > T(0.5f), below + T(1), below);
    return choose(b == T(0), a / b, choose(nearly == T(0), precise::copysign(T(0), a / b), whole));
  }
}

template <typename T>
T reciprocal(T x) {
  return T(1) / x;
}

template <typename T>
T square(T x) {
  return op::mul(x, x);
}

template <typename T>
T cube(T x) {
  return op::mul(op::square(x), x);
}

// A negative power of an integer is truncated.
template <typename T>
T pow(T base, T exponent) {
  if constexpr (is_integral_v<T>) {
    T result = 1;
    for (Wrapping<T> bits = exponent < 0 ? exponent & 1 : exponent; bits != 0; bits >>= 1) {
      if ((bits & 1) != 0) result = op::mul(result, base);
      if (bits > 1) base = op::square(base);
    }
    return exponent < 0 && base != 1 && base != T(-1) ? T(0) : result;
  } else {
    return precise::pow(base, exponent);
  }
}

template <typename T>
T abs(T x) {
  if constexpr (is_integral_v<T>) {
    return choose(x < 0, op::neg(x), x);
  } else {
    return precise::fabs(x);
  }
}

template <typename T>
T sign(T x) {
  return T(int(x > T(0)) - int(x < T(0)));
}

template <typename T>
T sqrt(T x) {
  return precise::sqrt(x);
}

template <typename T>
T rsqrt(T x) {
  return precise::rsqrt(x);
}

// For a result of 16 bits, a GPU's own instruction is precise enough, and a fused chain needs the time.
template <bool IsShort = false, typename T>
T exp(T x) {
  if constexpr (IsShort) {
    return fast::exp(x);
  } else {
    return precise::exp(x);
  }
}

template <typename T>
T log(T x) {
  return precise::log(x);
}

template <typename T>
T sin(T x) {
  return precise::sin(x);
}

template <typename T>
T cos(T x) {
  return precise::cos(x);
}

template <bool IsShort = false, typename T>
T tanh(T x) {
  if constexpr (IsShort) {
    // Taylor's series, where the other form would cancel.
    const float small = x * cubic(x * x, 1.0f, -0.333333333f, 0.133333333f, -0.053968254f);
    return choose(fabs(x) < 0.25f, small, fma(-2.0f, inverse(fast::exp2(x * 2.88539004f) + 1.0f), 1.0f));
  } else {
    return precise::tanh(x);
  }
}

template <typename T>
T floor(T x) {
  if constexpr (is_integral_v<T>) {
    return x;
  } else {
    return precise::floor(x);
  }
}

template <typename T>
T ceil(T x) {
  if constexpr (is_integral_v<T>) {
    return x;
  } else {
    return precise::ceil(x);
  }
}

template <typename T>
T round(T x) {
  if constexpr (is_integral_v<T>) {
    return x;
  } else {
    return precise::rint(x);
  }
}

template <typename T>
bool isnan(T x) {
  return x != x;
}

template <typename T>
T maximum(T a, T b) {
  return choose(a < b || op::isnan(b), b, a);
}

template <typename T>
T minimum(T a, T b) {
  return choose(b < a || op::isnan(b), b, a);
}

template <typename T>
T clamp(T x, T least, T most) {
  return op::minimum(op::maximum(x, least), most);
}

template <typename T>
bool eq(T a, T b) {
  return a == b;
}

template <typename T>
bool ne(T a, T b) {
  return a != b;
}

template <typename T>
bool lt(T a, T b) {
  return a < b;
}

template <typename T>
bool le(T a, T b) {
  return a <= b;
}

template <typename T>
bool gt(T a, T b) {
  return a > b;
}

template <typename T>
bool ge(T a, T b) {
  return a >= b;
}

template <typename T>
T bitwise_and(T a, T b) {
  return T(a & b);
}

template <typename T>
T bitwise_or(T a, T b) {
  return T(a | b);
}

template <typename T>
T bitwise_xor(T a, T b) {
  return T(a ^ b);
}

template <typename T>
T bitwise_not(T x) {
  return T(x ^ T(-1));
}

template <typename T>
T where(bool condition, T a, T b) {
  return choose(condition, a, b);
}

template <typename T>
T relu(T x) {
  return choose(x < T(0), T(0), x);
}

template <typename T>
T relu6(T x) {
  return choose(x > T(6), T(6), op::relu(x));
}

template <typename T>
T leaky_relu(T x, T slope) {
  return choose(x > T(0), x, x * slope);
}

template <typename T>
T elu(T x, T alpha) {
  return choose(x > T(0), x, alpha * op::expm1(x));
}

template <typename T>
T selu(T x) {
  return REAL_CONSTANT(T, 1.0507009873554805) * op::elu(x, REAL_CONSTANT(T, 1.6732632423543772));
}

template <bool IsShort = false, typename T>
T sigmoid(T x) {
  return inverse(T(1) + op::exp<IsShort>(-x));
}

template <bool IsShort = false, typename T>
T silu(T x) {
  return x * op::sigmoid<IsShort>(x);
}

template <typename T>
T gelu(T x) {
  return x * normal_cdf(x);
}

// (1 + tanh(u)) / 2 is sigmoid(2 u), which loses nothing where it is small.
template <bool IsShort = false, typename T>
T gelu_tanh(T x) {
  return x * op::sigmoid<IsShort>(
                 x * fma(x * x, REAL_CONSTANT(T, 0.07135481627260025), REAL_CONSTANT(T, 1.5957691216057308)));
}

template <typename T>
T hardswish(T x) {
  return x * (op::relu6(x + T(3)) * REAL_CONSTANT(T, 0.16666666666666666));
}

// tanh(log(1 + e)) is n / (n + 2).
template <typename T>
T mish(T x) {
  const T e = op::exp(x);
  const T n = e * (e + T(2));
  return choose(x > T(20), x, x * (n * inverse(n + T(2))));
}

// As `Tensor::astype`: truncates, and clamps to the integer's range, with 0 for NaN.
template <typename Integer, typename T>
Integer to_integer(T x) {
  constexpr Integer kLeast = numeric_limits<Integer>::min();
  constexpr Integer kMost = numeric_limits<Integer>::max();
  return op::isnan(x) ? Integer(0) : x <= T(kLeast) ? kLeast : x >= T(kMost) ? kMost : Integer(x);
}

}  // namespace op
