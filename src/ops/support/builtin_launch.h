// Launches of the kernels in kernels/. This is the host's side of kernels/ops/common.h.
#pragma once

#include <metalloid/op_definition.hpp>

#include <string_view>

namespace metalloid::ops {

/// A macro's value: a number, the MSL name of a type, or text.
struct Macro {
  // NOLINTBEGIN(google-explicit-constructor): `{{"T", dtype}, {"RUN", 4}}` should read well
  template <std::integral T>
  Macro(T number) : text(std::to_string(static_cast<std::int64_t>(number))) {}
  Macro(DType dtype);
  Macro(std::string value) : text(std::move(value)) {}
  Macro(const char* value) : text(value) {}
  // NOLINTEND(google-explicit-constructor)

  std::string text;
};

/// A value that depends on where an operand lies in memory, and so is made each time that the plan runs.
struct DerivedArgument {
  Operand operand;
  std::function<Bytes(const Buffer&)> make;
};

struct BuiltinLaunch {
  /// Under kernels/: "norm/softmax.metal".
  std::string_view file = {};
  std::string_view kernel = {};
  /// Each set of them is compiled apart, so sizes belong in the arguments.
  std::map<std::string, Macro> macros = {};
  std::vector<std::variant<Operand, Bytes>> arguments = {};
  /// Any number. The kernel numbers them with `flat_group`, and must let those past this count do nothing.
  std::int64_t groups = 0;
  Size3 threadgroup = {};
  /// The largest number that the kernel keeps in an Index, if that can exceed its operands' sizes and its threads.
  std::int64_t largest_index = 0;
  /// Binds a `device BadIndex&` (kernels/ops/bad_index.h) after the arguments, and then a `constant uint&` site.
  bool checks_indices = false;
  /// They follow the arguments. The launch keeps their operands alive only if those are among the arguments.
  std::vector<DerivedArgument> derived = {};
  /// Compiles it in the native dialect.
  bool is_native = false;
};

/// Defines ON_CPU, WIDE, THREADS, HALF_PRECISION and FLOAT64 besides. Setting "wide" forces 64-bit indices.
void launch(Planner& planner, BuiltinLaunch kernel);

/// Setting "threadgroup", which may be any power of two from `least` to `most`.
std::uint32_t threadgroup_setting(Planner& planner, std::int64_t suggested, std::int64_t least = 32,
                                  std::int64_t most = 1024);

/// As in kernels/ops/common.h: division by a number that is fixed for a launch, as a multiplication.
struct Divisor {
  Divisor() = default;
  Divisor(std::int64_t divisor);  // NOLINT(google-explicit-constructor): it stands for the number

  std::int64_t value = 1;
  std::uint32_t multiplier = 1;
  std::uint32_t shift = 0;
};

/// The most elements, up to `bytes` of them, that can move as one Pack along rows of `row` dense elements. The rows
/// start at the operand's first element and at the multiples of its other strides.
std::int64_t pack_width(const Operand& operand, std::int64_t row, std::size_t bytes = 16);

/// Drops the axes of extent 1, and joins neighbours that every one of `strides` walks as one. One axis is always left.
void merge_axes(Shape& shape, const std::vector<Strides*>& strides);

}  // namespace metalloid::ops
