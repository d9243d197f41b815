// An element-wise op is a row of a table, and a function of scalars in MSL.
#pragma once

#include <metalloid/op_definition.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace metalloid::ops {

/// Which types an op takes, and which it gives. The inputs are first promoted to a common type.
enum class TypeRule : std::uint8_t {
  /// The result has the common type.
  any,
  not_bool,
  floating,
  not_floating,
  /// Integers and bool become float32.
  to_floating,
  /// The result is bool. Numbers are rounded to the common type.
  comparison,
  /// The inputs become bool.
  logical,
  /// As `any`, but the first input is a bool, and takes no part.
  selection,
};

/// What one call does to each element.
struct ScalarCall {
  struct Argument {
    /// An input of the op that is an array, or else a number of the type `working`.
    std::optional<std::size_t> input;
    Scalar number = 0;
    /// The array as it is broadcast.
    Layout layout = {};
    /// Its elements are converted to each of these in turn.
    std::vector<DType> conversions = {};
  };

  /// In the namespace `op`.
  std::string function;
  std::vector<Argument> arguments;
  /// The type that the function is given.
  DType working = DType::float32;
  DType result = DType::float32;
};

struct ElementwiseFunction {
  std::string name;
  /// At most four. Each is an array or a number.
  std::vector<std::string> inputs;
  TypeRule rule;
  /// Attributes that the MSL function takes after the inputs, with their defaults.
  std::vector<std::pair<std::string, std::optional<Attribute>>> numbers = {};
  /// The MSL function, if it has another name.
  std::string function = {};
  /// An attribute of text, and for each of its values another function and rule.
  struct Modes {
    struct Mode {
      std::string value;
      std::string function;
      TypeRule rule;
    };

    std::string attribute;
    std::optional<Attribute> fallback;
    std::vector<Mode> modes;
  };
  std::optional<Modes> modes = {};
  /// An input that has one element for each position on the first input's axis 1, or one for all.
  std::optional<std::size_t> per_channel = {};
  /// Refuses some numbers, or picks a quicker function for them.
  void (*adjust)(const OpProblem&, ScalarCall&) = nullptr;
  /// Under kernels/. It defines the function, and is or includes elementwise.metal.
  std::string_view file = "elementwise/elementwise.metal";
};

/// The op for a row. It can be fused too.
OpDefinition elementwise_op(ElementwiseFunction function);
/// Null if the op was not made by `elementwise_op`.
const ElementwiseFunction* find_elementwise(const OpDefinition& definition);

/// Checks a call's types, and promotes them as PyTorch does.
ScalarCall resolve(const ElementwiseFunction& function, const OpProblem& problem);

/// MSL that converts `value` as `Tensor::astype` does.
std::string converted_text(std::string value, DType from, DType to);
/// MSL for an element of the result, from the MSL for each argument.
std::string call_text(const ScalarCall& call, const std::vector<std::string>& arguments);

/// The type in which elements are computed.
DType working_type(DType dtype);

}  // namespace metalloid::ops
