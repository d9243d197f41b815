#include <metalloid/ops/pool.hpp>

namespace metalloid::ops {
namespace {

Attributes attributes_of(const MaxPoolParameters& window) {
  return {{"kernel_size", window.kernel_size},
          {"stride", window.stride},
          {"padding", window.padding},
          {"dilation", window.dilation},
          {"ceil_mode", window.ceil_mode}};
}

Attributes attributes_of(const AvgPoolParameters& window) {
  Attributes attributes = {{"kernel_size", window.kernel_size},
                           {"stride", window.stride},
                           {"padding", window.padding},
                           {"ceil_mode", window.ceil_mode},
                           {"count_include_pad", window.count_include_pad}};
  if (window.divisor_override) attributes.emplace("divisor_override", *window.divisor_override);
  return attributes;
}

Attributes attributes_of(const Shape& output_size) { return {{"output_size", output_size}}; }

Tensor values(std::string_view op, const Tensor& input, const Attributes& attributes, const OpOptions& options) {
  return Op::find(op)({input}, attributes, options)[0];
}

ValuesAndIndices maxima(std::string_view op, const Tensor& input, Attributes attributes, const OpOptions& options) {
  attributes.emplace("return_indices", true);
  const std::vector<Tensor> results = Op::find(op)({input}, attributes, options);
  return {results[0], results[1]};
}

}  // namespace

Tensor max_pool1d(const Tensor& input, const MaxPoolParameters& window, const OpOptions& options) {
  return values("max_pool1d", input, attributes_of(window), options);
}

Tensor max_pool2d(const Tensor& input, const MaxPoolParameters& window, const OpOptions& options) {
  return values("max_pool2d", input, attributes_of(window), options);
}

Tensor max_pool3d(const Tensor& input, const MaxPoolParameters& window, const OpOptions& options) {
  return values("max_pool3d", input, attributes_of(window), options);
}

ValuesAndIndices max_pool1d_with_indices(const Tensor& input, const MaxPoolParameters& window,
                                         const OpOptions& options) {
  return maxima("max_pool1d", input, attributes_of(window), options);
}

ValuesAndIndices max_pool2d_with_indices(const Tensor& input, const MaxPoolParameters& window,
                                         const OpOptions& options) {
  return maxima("max_pool2d", input, attributes_of(window), options);
}

ValuesAndIndices max_pool3d_with_indices(const Tensor& input, const MaxPoolParameters& window,
                                         const OpOptions& options) {
  return maxima("max_pool3d", input, attributes_of(window), options);
}

Tensor avg_pool1d(const Tensor& input, const AvgPoolParameters& window, const OpOptions& options) {
  return values("avg_pool1d", input, attributes_of(window), options);
}

Tensor avg_pool2d(const Tensor& input, const AvgPoolParameters& window, const OpOptions& options) {
  return values("avg_pool2d", input, attributes_of(window), options);
}

Tensor avg_pool3d(const Tensor& input, const AvgPoolParameters& window, const OpOptions& options) {
  return values("avg_pool3d", input, attributes_of(window), options);
}

Tensor adaptive_avg_pool1d(const Tensor& input, const Shape& output_size, const OpOptions& options) {
  return values("adaptive_avg_pool1d", input, attributes_of(output_size), options);
}

Tensor adaptive_avg_pool2d(const Tensor& input, const Shape& output_size, const OpOptions& options) {
  return values("adaptive_avg_pool2d", input, attributes_of(output_size), options);
}

Tensor adaptive_avg_pool3d(const Tensor& input, const Shape& output_size, const OpOptions& options) {
  return values("adaptive_avg_pool3d", input, attributes_of(output_size), options);
}

Tensor adaptive_max_pool1d(const Tensor& input, const Shape& output_size, const OpOptions& options) {
  return values("adaptive_max_pool1d", input, attributes_of(output_size), options);
}

Tensor adaptive_max_pool2d(const Tensor& input, const Shape& output_size, const OpOptions& options) {
  return values("adaptive_max_pool2d", input, attributes_of(output_size), options);
}

Tensor adaptive_max_pool3d(const Tensor& input, const Shape& output_size, const OpOptions& options) {
  return values("adaptive_max_pool3d", input, attributes_of(output_size), options);
}

ValuesAndIndices adaptive_max_pool1d_with_indices(const Tensor& input, const Shape& output_size,
                                                  const OpOptions& options) {
  return maxima("adaptive_max_pool1d", input, attributes_of(output_size), options);
}

ValuesAndIndices adaptive_max_pool2d_with_indices(const Tensor& input, const Shape& output_size,
                                                  const OpOptions& options) {
  return maxima("adaptive_max_pool2d", input, attributes_of(output_size), options);
}

ValuesAndIndices adaptive_max_pool3d_with_indices(const Tensor& input, const Shape& output_size,
                                                  const OpOptions& options) {
  return maxima("adaptive_max_pool3d", input, attributes_of(output_size), options);
}

Tensor global_avg_pool(const Tensor& input, const OpOptions& options) {
  return values("global_avg_pool", input, {}, options);
}

Tensor global_max_pool(const Tensor& input, const OpOptions& options) {
  return values("global_max_pool", input, {}, options);
}

Tensor roi_pool(const Tensor& input, const Tensor& boxes, const Shape& output_size, double spatial_scale,
                const OpOptions& options) {
  return Op::find("roi_pool")({input, boxes}, {{"output_size", output_size}, {"spatial_scale", spatial_scale}},
                              options)[0];
}

Tensor roi_align(const Tensor& input, const Tensor& boxes, const RoiAlignParameters& bins, const OpOptions& options) {
  const Attributes attributes = {{"output_size", bins.output_size},
                                 {"spatial_scale", bins.spatial_scale},
                                 {"sampling_ratio", bins.sampling_ratio},
                                 {"aligned", bins.aligned}};
  return Op::find("roi_align")({input, boxes}, attributes, options)[0];
}

}  // namespace metalloid::ops
