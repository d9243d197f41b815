// The functions of a real number that Metal lacks, and quick forms of some that it has. Each is within a few ulp of a
// float. scripts/fit_polynomials.py gives the coefficients.
#pragma once

#include "../ops/common.h"

namespace op {

// Both sides are computed first, so that there is no branch.
template <typename T>
T choose(bool condition, T yes, T no) {
  return condition ? yes : no;
}

// c0 + c1 x + c2 x^2 + c3 x^3.
inline float cubic(float x, float c0, float c1, float c2, float c3) { return fma(fma(fma(c3, x, c2), x, c1), x, c0); }

// 1 / x for an x of at least 1.
inline float inverse(float x) { return fast::divide(1.0f, x); }

// The chance that a standard normal value exceeds a >= 0. Its error is relative, however small it gets.
inline float normal_tail(float a) {
  const float t = inverse(fma(a, 0.3f, 1.0f));
  const float high = fma(cubic(t, -0.05203522f, 0.204558209f, -0.156159341f, 0.0354239643f), t, 0.127692357f);
  return t * cubic(t, 0.119632006f, 0.120712161f, 0.100175783f, high) * fast::exp2(a * a * -0.721347511f);
}

inline float normal_cdf(float x) {
  const float tail = normal_tail(fabs(x));
  return choose(x < 0.0f, tail, 1.0f - tail);
}

inline float erf(float x) {
  const float a = fabs(x);
  const float high = fma(fma(-0.000603445922f, a * a, 0.00500149047f), a * a, -0.0267720949f);
  const float small = fma(a, cubic(a * a, 0.128379151f, -0.376125067f, 0.112819612f, high), a);
  return copysign(choose(a < 0.9f, small, fma(-2.0f, normal_tail(a * 1.41421354f), 1.0f)), x);
}

inline float expm1(float x) {
  const float high = fma(fma(0.000198977112f, x, 0.00140984391f), x, 0.00833390187f);
  const float small = x * fma(x, cubic(x, 0.500000298f, 0.166666552f, 0.0416616686f, high), 1.0f);
  return choose(fabs(x) < 0.7f, small, precise::exp(x) - 1.0f);
}

// The second term restores what rounding 1 + x lost.
inline float log1p(float x) {
  const float sum = 1.0f + x;
  const float lost = choose(sum > 0.0f && x < 0x1p24f, fast::divide(x - (sum - 1.0f), sum), 0.0f);
  return choose(sum == 1.0f, x, precise::log(sum) + lost);
}

#if FLOAT64

inline Real64 inverse(Real64 x) { return Real64(1) / x; }

inline Real64 normal_cdf(Real64 x) {
  return Real64(0.5f) * precise::erfc(x * REAL_CONSTANT(Real64, -0.70710678118654752));
}

inline Real64 erf(Real64 x) { return precise::erf(x); }

inline Real64 expm1(Real64 x) { return precise::expm1(x); }

inline Real64 log1p(Real64 x) { return precise::log1p(x); }

#endif

}  // namespace op
