// Reductions, cumulative sums and sorting. A negative axis counts from the end.
#pragma once

#include <metalloid/export.hpp>
#include <metalloid/op.hpp>

#include <cstdint>
#include <optional>
#include <vector>

namespace metalloid::ops {

/// The axes to reduce. An empty list means all of them.
using Dims = std::vector<std::int64_t>;

struct ValuesAndIndices {
  Tensor values;
  /// int64.
  Tensor indices;
};

/// The input is converted to `dtype` first. Without one, `sum` and `prod` make integers int64.
METALLOID_API Tensor sum(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                         std::optional<DType> dtype = {}, const OpOptions& options = {});
METALLOID_API Tensor prod(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                          std::optional<DType> dtype = {}, const OpOptions& options = {});
METALLOID_API Tensor mean(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                          std::optional<DType> dtype = {}, const OpOptions& options = {});

/// NaN wins in these, and of equal elements the first.
METALLOID_API Tensor amax(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                          const OpOptions& options = {});
METALLOID_API Tensor amin(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                          const OpOptions& options = {});
METALLOID_API Tensor max(const Tensor& input, const OpOptions& options = {});
METALLOID_API Tensor min(const Tensor& input, const OpOptions& options = {});
METALLOID_API ValuesAndIndices max(const Tensor& input, std::int64_t dim, bool keepdim = false,
                                   const OpOptions& options = {});
METALLOID_API ValuesAndIndices min(const Tensor& input, std::int64_t dim, bool keepdim = false,
                                   const OpOptions& options = {});
/// Without `dim`, the index counts all the elements in row-major order.
METALLOID_API Tensor argmax(const Tensor& input, std::optional<std::int64_t> dim = {}, bool keepdim = false,
                            const OpOptions& options = {});
METALLOID_API Tensor argmin(const Tensor& input, std::optional<std::int64_t> dim = {}, bool keepdim = false,
                            const OpOptions& options = {});

METALLOID_API Tensor any(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                         const OpOptions& options = {});
METALLOID_API Tensor all(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                         const OpOptions& options = {});

/// The divisor is the count less `correction`.
METALLOID_API Tensor var(const Tensor& input, const Dims& dim = {}, double correction = 1, bool keepdim = false,
                         const OpOptions& options = {});
METALLOID_API Tensor std(const Tensor& input, const Dims& dim = {}, double correction = 1, bool keepdim = false,
                         const OpOptions& options = {});
METALLOID_API Tensor vector_norm(const Tensor& input, double ord = 2, const Dims& dim = {}, bool keepdim = false,
                                 std::optional<DType> dtype = {}, const OpOptions& options = {});

METALLOID_API Tensor cumsum(const Tensor& input, std::int64_t dim, std::optional<DType> dtype = {},
                            const OpOptions& options = {});

/// These are stable, and count NaN as the greatest.
METALLOID_API ValuesAndIndices sort(const Tensor& input, std::int64_t dim = -1, bool descending = false,
                                    const OpOptions& options = {});
METALLOID_API Tensor argsort(const Tensor& input, std::int64_t dim = -1, bool descending = false,
                             const OpOptions& options = {});
METALLOID_API ValuesAndIndices topk(const Tensor& input, std::int64_t k, std::int64_t dim = -1, bool largest = true,
                                    bool sorted = true, const OpOptions& options = {});

}  // namespace metalloid::ops
