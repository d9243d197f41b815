// A gradient g times the derivative of an element-wise op, at its input x or its output y. At kinks, and for NaN, the
// choices are PyTorch's. As in ../elementwise/functions.h, each definition is one paragraph.
#pragma once

#include "../elementwise/functions.h"

namespace op {

template <typename T>
T abs_backward(T g, T x, T) {
  return g * op::sign(x);
}

template <typename T>
T square_backward(T g, T x, T) {
  return g * (x + x);
}

template <typename T>
T reciprocal_backward(T g, T x, T) {
  return -g / x / x;
}

template <typename T>
T sqrt_backward(T g, T y, T) {
  return g / (y + y);
}

template <typename T>
T rsqrt_backward(T g, T x, T) {
  return T(-0.5f) * g * op::cube(op::rsqrt(x));
}

template <typename T>
T expm1_backward(T g, T x, T) {
  return g * op::exp(x);
}

template <typename T>
T log1p_backward(T g, T x, T) {
  return g / (x + T(1));
}

template <typename T>
T sin_backward(T g, T x, T) {
  return g * op::cos(x);
}

template <typename T>
T cos_backward(T g, T x, T) {
  return -g * op::sin(x);
}

template <typename T>
T erf_backward(T g, T x, T) {
  return g * (REAL_CONSTANT(T, 1.1283791670955126) * op::exp(-x * x));
}

// Of a / b, by b.
template <typename T>
T divisor_backward(T g, T a, T b) {
  return -g * (a / b / b);
}

// Of the remainder of a / b, by b.
template <typename T>
T modulus_backward(T g, T a, T b) {
  return -g * op::div_floor(a, b);
}

// Of a^b, by a.
template <typename T>
T base_backward(T g, T a, T b) {
  return choose(b == T(0), T(0), g * (b * op::pow(a, b - T(1))));
}

// Of a^b, by b.
template <typename T>
T exponent_backward(T g, T a, T b) {
  return g * choose(a == T(0) && b >= T(0), T(0), op::pow(a, b) * op::log(a));
}

// By a.
template <typename T>
T maximum_backward(T g, T a, T b) {
  return choose(a < b, T(0), choose(a == b, g * T(0.5f), g));
}

template <typename T>
T minimum_backward(T g, T a, T b) {
  return choose(a > b, T(0), choose(a == b, g * T(0.5f), g));
}

// Of a product, by its factor x. Here g has been multiplied by all the factors that are not zero.
template <typename T>
T factor_backward(T g, T x, T zeros) {
  const bool is_zero = x == T(0);
  return choose(zeros > T(int(is_zero)), T(0), g / choose(is_zero, T(1), x));
}

template <typename T>
T relu_backward(T g, T y, T) {
  return choose(y <= T(0), T(0), g);
}

template <typename T>
T relu6_backward(T g, T x, T) {
  return choose(x <= T(0) || x >= T(6), T(0), g);
}

template <typename T>
T leaky_relu_backward(T g, T x, T slope) {
  return choose(x > T(0), g, g * slope);
}

// Of leaky_relu, by its slope.
template <typename T>
T slope_backward(T g, T x, T) {
  return choose(x > T(0), T(0), g * x);
}

template <typename T>
T elu_backward(T g, T x, T alpha) {
  return choose(x <= T(0), g * alpha * op::exp(x), g);
}

template <typename T>
T selu_backward(T g, T x, T) {
  return REAL_CONSTANT(T, 1.0507009873554805) * op::elu_backward(g, x, REAL_CONSTANT(T, 1.6732632423543772));
}

template <typename T>
T sigmoid_backward(T g, T y, T) {
  return g * (y * (T(1) - y));
}

template <typename T>
T tanh_backward(T g, T y, T) {
  return g * fma(-y, y, T(1));
}

template <typename T>
T silu_backward(T g, T x, T) {
  return g * (op::sigmoid(x) * fma(x, op::sigmoid(-x), T(1)));
}

template <typename T>
T gelu_backward(T g, T x, T) {
  return g * fma(x * REAL_CONSTANT(T, 0.3989422804014327), op::exp(T(-0.5f) * x * x), normal_cdf(x));
}

template <typename T>
T gelu_tanh_backward(T g, T x, T) {
  const T linear = REAL_CONSTANT(T, 1.5957691216057308);
  const T third = x * x * REAL_CONSTANT(T, 0.07135481627260025);
  const T u = x * (linear + third);
  return g * (op::sigmoid(u) * fma(x * op::sigmoid(-u), fma(T(3), third, linear), T(1)));
}

template <typename T>
T hardswish_backward(T g, T x, T) {
  return choose(x <= T(-3), T(0), choose(x < T(3), g * ((x / T(3)) + T(0.5f)), g));
}

// As in op::mish, tanh(log(1 + e)) is n / (n + 2).
template <typename T>
T mish_backward(T g, T x, T) {
  const T e = op::exp(choose(x > T(20), T(20), x));
  const T n = e * (e + T(2));
  const T r = inverse(n + T(2));
  return g * choose(x > T(20), T(1), fma(T(4) * x * e * r, (e + T(1)) * r, n * r));
}

}  // namespace op
