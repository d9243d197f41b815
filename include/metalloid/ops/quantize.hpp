// Quantisation. Quantised values are plain integer tensors.
#pragma once

#include <metalloid/op.hpp>

namespace metalloid::ops {

/// `clamp(round(input / scale) + zero_point)`, as int8, uint8, int16 or uint16. Ties round to even.
METALLOID_API Tensor quantize_per_tensor(const Tensor& input, const OpInput& scale, const OpInput& zero_point,
                                         DType dtype, const OpOptions& options = {});
/// The same, with a scale and a zero point for each position of `axis`.
METALLOID_API Tensor quantize_per_channel(const Tensor& input, const OpInput& scales, const OpInput& zero_points,
                                          std::int64_t axis, DType dtype, const OpOptions& options = {});
/// `(input - zero_point) * scale`.
METALLOID_API Tensor dequantize_per_tensor(const Tensor& input, const OpInput& scale, const OpInput& zero_point,
                                           DType dtype = DType::float32, const OpOptions& options = {});
METALLOID_API Tensor dequantize_per_channel(const Tensor& input, const OpInput& scales, const OpInput& zero_points,
                                            std::int64_t axis, DType dtype = DType::float32,
                                            const OpOptions& options = {});

/// MLX's affine format. An element is `scale * level + bias`, and the levels fill uint32 words from the low end.
struct Quantized {
  Tensor words;
  Tensor scales;
  Tensor biases;
};

/// Groups of 32, 64 or 128 elements along the last axis share a scale and a bias. A level has 4 or 8 bits.
METALLOID_API Quantized quantize(const Tensor& w, std::int64_t group_size = 64, std::int64_t bits = 4,
                                 const OpOptions& options = {});
/// The result has the type of the scales.
METALLOID_API Tensor dequantize(const Quantized& weights, std::int64_t group_size = 64, std::int64_t bits = 4,
                                const OpOptions& options = {});

/// `linear(input, dequantize(weights))`. The input has the type of the scales.
METALLOID_API Tensor quantized_matmul(const Tensor& input, const Quantized& weights, std::int64_t group_size = 64,
                                      std::int64_t bits = 4, const OpOptions& options = {});

}  // namespace metalloid::ops
