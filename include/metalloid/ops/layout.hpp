// Layout and indexing, for every element type.
#pragma once

#include <metalloid/op.hpp>

namespace metalloid::ops {

// Views, which share the input's memory. The registry's ops of the same names write dense outputs.

METALLOID_API Tensor transpose(const Tensor& input, std::int64_t dim0, std::int64_t dim1);
METALLOID_API Tensor permute(const Tensor& input, const std::vector<std::int64_t>& dims);
/// This and `flatten` copy if no strides can describe the result.
METALLOID_API Tensor reshape(const Tensor& input, Shape shape);
METALLOID_API Tensor flatten(const Tensor& input, std::int64_t start_dim = 0, std::int64_t end_dim = -1);
/// Drops all the axes of extent 1, or those of them that are named.
METALLOID_API Tensor squeeze(const Tensor& input);
METALLOID_API Tensor squeeze(const Tensor& input, std::int64_t dim);
METALLOID_API Tensor squeeze(const Tensor& input, const std::vector<std::int64_t>& dims);
METALLOID_API Tensor unsqueeze(const Tensor& input, std::int64_t dim);
METALLOID_API Tensor flip(const Tensor& input, const std::vector<std::int64_t>& dims);
/// The last piece may be short.
METALLOID_API std::vector<Tensor> split(const Tensor& input, std::int64_t split_size, std::int64_t dim = 0);
METALLOID_API std::vector<Tensor> split(const Tensor& input, const std::vector<std::int64_t>& split_sizes,
                                        std::int64_t dim = 0);
/// At most `chunks` pieces.
METALLOID_API std::vector<Tensor> chunk(const Tensor& input, std::int64_t chunks, std::int64_t dim = 0);
METALLOID_API Tensor narrow(const Tensor& input, std::int64_t dim, std::int64_t start, std::int64_t length);
/// As Python's `start:end:step`.
METALLOID_API Tensor slice(const Tensor& input, std::int64_t dim = 0, std::optional<std::int64_t> start = {},
                           std::optional<std::int64_t> end = {}, std::int64_t step = 1);

// Copies.

/// The input itself, if it is row-major.
METALLOID_API Tensor contiguous(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim = 0, const OpOptions& options = {});
inline Tensor concat(const std::vector<Tensor>& tensors, std::int64_t dim = 0, const OpOptions& options = {}) {
  return cat(tensors, dim, options);
}
METALLOID_API Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim = 0, const OpOptions& options = {});
/// `pad` has the amounts before and after the last axis, then those of the one before it, and so on. A negative amount
/// cuts. The mode is "constant", "reflect", "replicate" or "circular".
METALLOID_API Tensor pad(const Tensor& input, const std::vector<std::int64_t>& pad, std::string_view mode = "constant",
                         Scalar value = 0, const OpOptions& options = {});
METALLOID_API Tensor tile(const Tensor& input, const std::vector<std::int64_t>& dims, const OpOptions& options = {});
/// As `tile`, but every axis needs a count.
METALLOID_API Tensor repeat(const Tensor& input, const std::vector<std::int64_t>& repeats,
                            const OpOptions& options = {});
/// With no `dim`, the input is flattened first.
METALLOID_API Tensor repeat_interleave(const Tensor& input, std::int64_t repeats, std::optional<std::int64_t> dim = {},
                                       const OpOptions& options = {});

// Indices are int64 or int32. One that is negative or too large is skipped, and the next wait throws IndexError.

METALLOID_API Tensor gather(const Tensor& input, std::int64_t dim, const Tensor& index, const OpOptions& options = {});
METALLOID_API Tensor index_select(const Tensor& input, std::int64_t dim, const Tensor& index,
                                  const OpOptions& options = {});
/// The row `padding_idx` gets no gradient.
METALLOID_API Tensor embedding(const Tensor& input, const Tensor& weight, std::optional<std::int64_t> padding_idx = {},
                               const OpOptions& options = {});
/// With -1, it reads the tensor to find the number of classes.
METALLOID_API Tensor one_hot(const Tensor& tensor, std::int64_t num_classes = -1, const OpOptions& options = {});
/// `src` is a tensor or a number. Of duplicate indices the last wins, unless `reduce` is "add" or "multiply".
METALLOID_API Tensor scatter(const Tensor& input, std::int64_t dim, const Tensor& index, const OpInput& src,
                             std::optional<std::string_view> reduce = {}, const OpOptions& options = {});
METALLOID_API Tensor scatter_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                                 const OpOptions& options = {});
/// `reduce` is "sum", "prod", "mean", "amax" or "amin".
METALLOID_API Tensor scatter_reduce(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                                    std::string_view reduce, bool include_self = true, const OpOptions& options = {});
METALLOID_API Tensor index_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& source,
                               Scalar alpha = 1, const OpOptions& options = {});

}  // namespace metalloid::ops
