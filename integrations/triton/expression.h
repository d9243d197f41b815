// The arithmetic in a kernel's parameters, such as "ceil_div(n, 32)".
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace metalloid::triton {

using Number = std::variant<std::int64_t, double>;

double to_real(Number number);

class Expression {
 public:
  /// `parameter` is for messages. `names` are those that it may use.
  Expression(std::string parameter, std::string text, std::span<const std::string> names);

  /// `values` are those of the names. Overflow and division by zero are errors.
  Number evaluate(std::span<const std::int64_t> values) const;
  /// The same, where it must be a whole number in that range.
  std::int64_t integer(std::span<const std::int64_t> values, std::int64_t least, std::int64_t most) const;

  /// The positions of the names that it uses.
  std::vector<std::size_t> names_used() const;
  const std::string& text() const { return text_; }

 private:
  class Parser;
  enum class Operation;
  struct Step {
    Operation operation;
    /// A literal, or the position of a name.
    Number number;
  };

  [[noreturn]] void fail(const std::string& reason) const;
  Number apply(Operation operation, Number left, Number right) const;

  std::string parameter_;
  std::string text_;
  /// In postfix order.
  std::vector<Step> steps_;
};

}  // namespace metalloid::triton
