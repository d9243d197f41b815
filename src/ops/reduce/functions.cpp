#include <metalloid/ops/reduce.hpp>

namespace metalloid::ops {
namespace {

Attributes over(const Dims& dim, bool keepdim, std::optional<DType> dtype = {}, Attributes attributes = {}) {
  attributes.emplace("keepdim", keepdim);
  if (!dim.empty()) attributes.emplace("dim", dim);
  if (dtype) attributes.emplace("dtype", *dtype);
  return attributes;
}

Attributes along(std::optional<std::int64_t> dim, bool keepdim) {
  Attributes attributes = {{"keepdim", keepdim}};
  if (dim) attributes.emplace("dim", *dim);
  return attributes;
}

ValuesAndIndices named(const std::vector<Tensor>& outputs) { return {outputs[0], outputs[1]}; }

}  // namespace

Tensor sum(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype, const OpOptions& options) {
  static const Op op = Op::find("sum");
  return op({input}, over(dim, keepdim, dtype), options)[0];
}

Tensor prod(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype, const OpOptions& options) {
  static const Op op = Op::find("prod");
  return op({input}, over(dim, keepdim, dtype), options)[0];
}

Tensor mean(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype, const OpOptions& options) {
  static const Op op = Op::find("mean");
  return op({input}, over(dim, keepdim, dtype), options)[0];
}

Tensor amax(const Tensor& input, const Dims& dim, bool keepdim, const OpOptions& options) {
  static const Op op = Op::find("amax");
  return op({input}, over(dim, keepdim), options)[0];
}

Tensor amin(const Tensor& input, const Dims& dim, bool keepdim, const OpOptions& options) {
  static const Op op = Op::find("amin");
  return op({input}, over(dim, keepdim), options)[0];
}

Tensor any(const Tensor& input, const Dims& dim, bool keepdim, const OpOptions& options) {
  static const Op op = Op::find("any");
  return op({input}, over(dim, keepdim), options)[0];
}

Tensor all(const Tensor& input, const Dims& dim, bool keepdim, const OpOptions& options) {
  static const Op op = Op::find("all");
  return op({input}, over(dim, keepdim), options)[0];
}

Tensor max(const Tensor& input, const OpOptions& options) { return amax(input, {}, false, options); }

ValuesAndIndices max(const Tensor& input, std::int64_t dim, bool keepdim, const OpOptions& options) {
  static const Op op = Op::find("max");
  return named(op({input}, along(dim, keepdim), options));
}

Tensor min(const Tensor& input, const OpOptions& options) { return amin(input, {}, false, options); }

ValuesAndIndices min(const Tensor& input, std::int64_t dim, bool keepdim, const OpOptions& options) {
  static const Op op = Op::find("min");
  return named(op({input}, along(dim, keepdim), options));
}

Tensor argmax(const Tensor& input, std::optional<std::int64_t> dim, bool keepdim, const OpOptions& options) {
  static const Op op = Op::find("argmax");
  return op({input}, along(dim, keepdim), options)[0];
}

Tensor argmin(const Tensor& input, std::optional<std::int64_t> dim, bool keepdim, const OpOptions& options) {
  static const Op op = Op::find("argmin");
  return op({input}, along(dim, keepdim), options)[0];
}

Tensor var(const Tensor& input, const Dims& dim, double correction, bool keepdim, const OpOptions& options) {
  static const Op op = Op::find("var");
  return op({input}, over(dim, keepdim, {}, {{"correction", correction}}), options)[0];
}

Tensor std(const Tensor& input, const Dims& dim, double correction, bool keepdim, const OpOptions& options) {
  static const Op op = Op::find("std");
  return op({input}, over(dim, keepdim, {}, {{"correction", correction}}), options)[0];
}

Tensor vector_norm(const Tensor& input, double ord, const Dims& dim, bool keepdim, std::optional<DType> dtype,
                   const OpOptions& options) {
  static const Op op = Op::find("vector_norm");
  return op({input}, over(dim, keepdim, dtype, {{"ord", ord}}), options)[0];
}

Tensor cumsum(const Tensor& input, std::int64_t dim, std::optional<DType> dtype, const OpOptions& options) {
  static const Op op = Op::find("cumsum");
  Attributes attributes = {{"dim", dim}};
  if (dtype) attributes.emplace("dtype", *dtype);
  return op({input}, attributes, options)[0];
}

ValuesAndIndices sort(const Tensor& input, std::int64_t dim, bool descending, const OpOptions& options) {
  static const Op op = Op::find("sort");
  return named(op({input}, {{"dim", dim}, {"descending", descending}}, options));
}

Tensor argsort(const Tensor& input, std::int64_t dim, bool descending, const OpOptions& options) {
  return sort(input, dim, descending, options).indices;
}

ValuesAndIndices topk(const Tensor& input, std::int64_t k, std::int64_t dim, bool largest, bool sorted,
                      const OpOptions& options) {
  static const Op op = Op::find("topk");
  return named(op({input}, {{"k", k}, {"dim", dim}, {"largest", largest}, {"sorted", sorted}}, options));
}

}  // namespace metalloid::ops
