#include <metalloid/ops/elementwise.hpp>

#include "ops/support/checks.h"

namespace metalloid::ops {
namespace {

Attributes alpha_of(Scalar alpha) {
  if (alpha.dtype() == DType::complex64) throw ArgumentError("expected a real number for alpha, but got a complex one");
  return {{"alpha", is_floating(alpha.dtype()) ? Attribute(alpha.as<double>()) : Attribute(alpha.as<std::int64_t>())}};
}

}  // namespace

// Most of the functions differ only in their names.
#define METALLOID_UNARY(name)                                  \
  Tensor name(const Tensor& input, const OpOptions& options) { \
    static const Op op = Op::find(#name);                      \
    return op({input}, {}, options)[0];                        \
  }
#define METALLOID_BINARY(name)                                                        \
  Tensor name(const OpInput& input, const OpInput& other, const OpOptions& options) { \
    static const Op op = Op::find(#name);                                             \
    return op({input, other}, {}, options)[0];                                        \
  }

METALLOID_UNARY(neg)
METALLOID_UNARY(abs)
METALLOID_UNARY(sign)
METALLOID_UNARY(reciprocal)
METALLOID_UNARY(square)
METALLOID_UNARY(sqrt)
METALLOID_UNARY(rsqrt)
METALLOID_UNARY(exp)
METALLOID_UNARY(expm1)
METALLOID_UNARY(log)
METALLOID_UNARY(log1p)
METALLOID_UNARY(sin)
METALLOID_UNARY(cos)
METALLOID_UNARY(erf)
METALLOID_UNARY(floor)
METALLOID_UNARY(ceil)
METALLOID_UNARY(round)
METALLOID_UNARY(isnan)
METALLOID_UNARY(logical_not)
METALLOID_UNARY(bitwise_not)
METALLOID_UNARY(relu)
METALLOID_UNARY(relu6)
METALLOID_UNARY(sigmoid)
METALLOID_UNARY(tanh)
METALLOID_UNARY(silu)
METALLOID_UNARY(selu)
METALLOID_UNARY(hardswish)
METALLOID_UNARY(mish)
METALLOID_BINARY(mul)
METALLOID_BINARY(remainder)
METALLOID_BINARY(maximum)
METALLOID_BINARY(minimum)
METALLOID_BINARY(eq)
METALLOID_BINARY(ne)
METALLOID_BINARY(lt)
METALLOID_BINARY(le)
METALLOID_BINARY(gt)
METALLOID_BINARY(ge)
METALLOID_BINARY(logical_and)
METALLOID_BINARY(logical_or)
METALLOID_BINARY(bitwise_and)
METALLOID_BINARY(bitwise_or)
METALLOID_BINARY(bitwise_xor)

Tensor add(const OpInput& input, const OpInput& other, Scalar alpha, const OpOptions& options) {
  static const Op op = Op::find("add");
  return op({input, other}, alpha_of(alpha), options)[0];
}

Tensor sub(const OpInput& input, const OpInput& other, Scalar alpha, const OpOptions& options) {
  static const Op op = Op::find("sub");
  return op({input, other}, alpha_of(alpha), options)[0];
}

Tensor axpy(Scalar alpha, const Tensor& x, const Tensor& y, const OpOptions& options) {
  static const Op op = Op::find("axpy");
  return op({x, y}, alpha_of(alpha), options)[0];
}

Tensor div(const OpInput& input, const OpInput& other, std::optional<std::string_view> rounding_mode,
           const OpOptions& options) {
  static const Op op = Op::find("div");
  return op({input, other}, rounding_mode ? Attributes{{"rounding_mode", std::string(*rounding_mode)}} : Attributes(),
            options)[0];
}

Tensor pow(const OpInput& input, const OpInput& exponent, const OpOptions& options) {
  static const Op op = Op::find("pow");
  return op({input, exponent}, {}, options)[0];
}

Tensor where(const Tensor& condition, const OpInput& input, const OpInput& other, const OpOptions& options) {
  static const Op op = Op::find("where");
  return op({condition, input, other}, {}, options)[0];
}

Tensor clamp(const Tensor& input, const OpInput& min, const OpInput& max, const OpOptions& options) {
  const auto is_given = [](const OpInput& bound) { return bound.array() != nullptr || bound.number() != nullptr; };
  if (is_given(min) == is_given(max)) return Op::find("clamp")({input, min, max}, {}, options)[0];
  return Op::find(is_given(min) ? "clamp_min" : "clamp_max")({input, is_given(min) ? min : max}, {}, options)[0];
}

Tensor leaky_relu(const Tensor& input, double negative_slope, const OpOptions& options) {
  static const Op op = Op::find("leaky_relu");
  return op({input}, {{"negative_slope", negative_slope}}, options)[0];
}

Tensor elu(const Tensor& input, double alpha, const OpOptions& options) {
  static const Op op = Op::find("elu");
  return op({input}, {{"alpha", alpha}}, options)[0];
}

Tensor prelu(const Tensor& input, const Tensor& weight, const OpOptions& options) {
  static const Op op = Op::find("prelu");
  return op({input, weight}, {}, options)[0];
}

Tensor gelu(const Tensor& input, std::string_view approximate, const OpOptions& options) {
  static const Op op = Op::find("gelu");
  return op({input}, {{"approximate", std::string(approximate)}}, options)[0];
}

Tensor cast(const Tensor& input, DType dtype, const OpOptions& options) {
  static const Op op = Op::find("cast");
  return op({input}, {{"dtype", dtype}}, options)[0];
}

}  // namespace metalloid::ops
