// Checks that many ops share. Each refusal names the op, what was expected and what came.
#pragma once

#include "tensor/layout.h"

#include <metalloid/op_definition.hpp>

#include <fmt/format.h>

namespace metalloid::ops {

using tensor::tuple_text;

template <typename... Parts>
[[noreturn]] void refuse(const OpProblem& problem, fmt::format_string<Parts...> reason, Parts&&... parts) {
  problem.refuse(fmt::format(reason, std::forward<Parts>(parts)...));
}

/// float16, bfloat16, float32 or float64.
bool is_floating(DType dtype);
/// Not bool.
bool is_integer(DType dtype);
bool is_signed_integer(DType dtype);

/// The type of a result of two arrays, by PyTorch's table. Throws ArgumentError where it has none.
DType promote(const OpProblem& problem, DType a, DType b);

/// `what` is the input's name.
void require_floating(const OpProblem& problem, std::string_view what, DType dtype);
/// The same, for an op that has no float64 form.
void require_float32_or_less(const OpProblem& problem, std::string_view what, DType dtype);
void require_real(const OpProblem& problem, std::string_view what, DType dtype);
void require_dtype(const OpProblem& problem, std::string_view what, DType dtype, DType expected);
void require_rank(const OpProblem& problem, std::string_view what, const Layout& layout, std::size_t least,
                  std::size_t most);
void require_shape(const OpProblem& problem, std::string_view what, const Layout& layout, const Shape& expected);

/// Counts a negative axis from the end. As in PyTorch, an array with no axes takes 0 and -1. Throws IndexError.
std::size_t axis_of(const OpProblem& problem, std::int64_t axis, std::size_t rank);

/// NumPy's rule.
Shape broadcast_shapes(const OpProblem& problem, const Shape& a, const Shape& b);

/// The product of the extents from `first` up to `last`.
std::int64_t product(const Shape& shape, std::size_t first = 0, std::size_t last = tensor::kMaxRank);

inline bool on_cpu(const OpProblem& problem) { return !problem.for_gpu; }
inline bool on_gpu(const OpProblem& problem) { return problem.for_gpu; }

/// Cores or multiprocessors, or a guess where the device does not tell.
std::int64_t compute_units(const OpProblem& problem);

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t divisor) { return (value + divisor - 1) / divisor; }

}  // namespace metalloid::ops
