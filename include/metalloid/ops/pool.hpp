// Pooling, as in torch.nn.functional and torchvision.ops. See docs/ops/pool.md.
#pragma once

#include <metalloid/op.hpp>
#include <metalloid/ops/reduce.hpp>

namespace metalloid::ops {

// Each list has a number for each pooled axis, or one for all. An empty stride is the kernel's size.

struct MaxPoolParameters {
  Shape kernel_size;
  Shape stride = {};
  Shape padding = {0};
  Shape dilation = {1};
  bool ceil_mode = false;
};

struct AvgPoolParameters {
  Shape kernel_size;
  Shape stride = {};
  Shape padding = {0};
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<std::int64_t> divisor_override = {};
};

struct RoiAlignParameters {
  Shape output_size;
  double spatial_scale = 1.0;
  /// Samples along each axis of a bin. If it is not positive, there is about one for each pixel.
  std::int64_t sampling_ratio = -1;
  bool aligned = false;
};

METALLOID_API Tensor max_pool1d(const Tensor& input, const MaxPoolParameters& window, const OpOptions& options = {});
METALLOID_API Tensor max_pool2d(const Tensor& input, const MaxPoolParameters& window, const OpOptions& options = {});
METALLOID_API Tensor max_pool3d(const Tensor& input, const MaxPoolParameters& window, const OpOptions& options = {});

/// An index is the position of a maximum in its flattened image.
METALLOID_API ValuesAndIndices max_pool1d_with_indices(const Tensor& input, const MaxPoolParameters& window,
                                                       const OpOptions& options = {});
METALLOID_API ValuesAndIndices max_pool2d_with_indices(const Tensor& input, const MaxPoolParameters& window,
                                                       const OpOptions& options = {});
METALLOID_API ValuesAndIndices max_pool3d_with_indices(const Tensor& input, const MaxPoolParameters& window,
                                                       const OpOptions& options = {});

METALLOID_API Tensor avg_pool1d(const Tensor& input, const AvgPoolParameters& window, const OpOptions& options = {});
METALLOID_API Tensor avg_pool2d(const Tensor& input, const AvgPoolParameters& window, const OpOptions& options = {});
METALLOID_API Tensor avg_pool3d(const Tensor& input, const AvgPoolParameters& window, const OpOptions& options = {});

// An output_size of -1 keeps the input's extent.

METALLOID_API Tensor adaptive_avg_pool1d(const Tensor& input, const Shape& output_size, const OpOptions& options = {});
METALLOID_API Tensor adaptive_avg_pool2d(const Tensor& input, const Shape& output_size, const OpOptions& options = {});
METALLOID_API Tensor adaptive_avg_pool3d(const Tensor& input, const Shape& output_size, const OpOptions& options = {});

METALLOID_API Tensor adaptive_max_pool1d(const Tensor& input, const Shape& output_size, const OpOptions& options = {});
METALLOID_API Tensor adaptive_max_pool2d(const Tensor& input, const Shape& output_size, const OpOptions& options = {});
METALLOID_API Tensor adaptive_max_pool3d(const Tensor& input, const Shape& output_size, const OpOptions& options = {});

METALLOID_API ValuesAndIndices adaptive_max_pool1d_with_indices(const Tensor& input, const Shape& output_size,
                                                                const OpOptions& options = {});
METALLOID_API ValuesAndIndices adaptive_max_pool2d_with_indices(const Tensor& input, const Shape& output_size,
                                                                const OpOptions& options = {});
METALLOID_API ValuesAndIndices adaptive_max_pool3d_with_indices(const Tensor& input, const Shape& output_size,
                                                                const OpOptions& options = {});

/// (N, C, ...) becomes (N, C, 1, ...).
METALLOID_API Tensor global_avg_pool(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor global_max_pool(const Tensor& input, const OpOptions& options = {});

/// Each row of `boxes` is (image, x1, y1, x2, y2). The stream's next wait throws if there is no such image.
METALLOID_API Tensor roi_pool(const Tensor& input, const Tensor& boxes, const Shape& output_size,
                              double spatial_scale = 1.0, const OpOptions& options = {});
METALLOID_API Tensor roi_align(const Tensor& input, const Tensor& boxes, const RoiAlignParameters& bins,
                               const OpOptions& options = {});

}  // namespace metalloid::ops
