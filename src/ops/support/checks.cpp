#include "ops/support/checks.h"

#include <algorithm>

namespace metalloid::ops {

bool is_floating(DType dtype) { return dtype >= DType::float16 && dtype <= DType::float64; }

bool is_integer(DType dtype) { return dtype >= DType::int8 && dtype <= DType::uint64; }

bool is_signed_integer(DType dtype) {
  return dtype == DType::int8 || dtype == DType::int16 || dtype == DType::int32 || dtype == DType::int64;
}

DType promote(const OpProblem& problem, DType a, DType b) {
  if (a > b) std::swap(a, b);
  if (a == b || a == DType::boolean) return b;
  if (a == DType::float16 && b == DType::bfloat16) return DType::float32;
  if (is_floating(b) || (b == DType::complex64 && a != DType::float64)) return b;
  // The integers are listed by size, each signed one before the unsigned.
  if (is_integer(b) && (is_signed_integer(b) || !is_signed_integer(a))) return b;
  if (is_integer(b) && b != DType::uint64) return static_cast<DType>(static_cast<int>(b) + 1);
  refuse(problem, "expected types that have a common one, but got {} and {}", to_string(a), to_string(b));
}

void require_floating(const OpProblem& problem, std::string_view what, DType dtype) {
  if (!is_floating(dtype)) refuse(problem, "expected a floating-point type for {}, but got {}", what, to_string(dtype));
}

void require_float32_or_less(const OpProblem& problem, std::string_view what, DType dtype) {
  if (!is_floating(dtype) || dtype == DType::float64) {
    refuse(problem, "expected float32, float16 or bfloat16 for {}, but got {}", what, to_string(dtype));
  }
}

void require_real(const OpProblem& problem, std::string_view what, DType dtype) {
  if (dtype == DType::complex64) refuse(problem, "expected a real type for {}, but got complex64", what);
}

void require_dtype(const OpProblem& problem, std::string_view what, DType dtype, DType expected) {
  if (dtype != expected) refuse(problem, "expected {} for {}, but got {}", to_string(expected), what, to_string(dtype));
}

void require_rank(const OpProblem& problem, std::string_view what, const Layout& layout, std::size_t least,
                  std::size_t most) {
  if (layout.shape.size() >= least && layout.shape.size() <= most) return;
  std::string expected = std::to_string(least);
  if (most >= tensor::kMaxRank) {
    expected += " or more";
  } else if (most != least) {
    expected += fmt::format(" {} {}", most == least + 1 ? "or" : "to", most);
  }
  refuse(problem, "expected {} to have {} {}, but got the shape {}", what, expected,
         expected == "1" ? "dimension" : "dimensions", tuple_text(layout.shape));
}

void require_shape(const OpProblem& problem, std::string_view what, const Layout& layout, const Shape& expected) {
  if (layout.shape != expected) {
    refuse(problem, "expected the shape {} for {}, but got {}", tuple_text(expected), what, tuple_text(layout.shape));
  }
}

std::size_t axis_of(const OpProblem& problem, std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(std::max<std::size_t>(rank, 1));
  if (axis < -count || axis >= count) {
    throw IndexError(
        fmt::format("{}: expected a dimension from {} to {}, but got {}", problem.op, -count, count - 1, axis));
  }
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

Shape broadcast_shapes(const OpProblem& problem, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    std::int64_t& extent = result[result.size() - shorter.size() + i];
    if (extent == 1) extent = shorter[i];
    if (shorter[i] != 1 && shorter[i] != extent) {
      refuse(problem, "expected shapes that broadcast together, but got {} and {}", tuple_text(a), tuple_text(b));
    }
  }
  return result;
}

std::int64_t product(const Shape& shape, std::size_t first, std::size_t last) {
  std::int64_t result = 1;
  for (std::size_t axis = first; axis < std::min(last, shape.size()); ++axis) result *= shape[axis];
  return result;
}

std::int64_t compute_units(const OpProblem& problem) {
  constexpr std::int64_t kUsualAppleCores = 32;
  const DeviceInfo& info = problem.device.info();
  const bool stands_in = problem.for_gpu && info.backend == "cpu";
  return info.compute_units == 0 || stands_in ? kUsualAppleCores : info.compute_units;
}

}  // namespace metalloid::ops
