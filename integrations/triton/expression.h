// The arithmetic in a kernel's parameters, such as "ceil_div(n, 32)". The language is that of the tuner's manifests.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace metalloid::triton {

class Expression {
 public:
  /// `parameter` is for messages. `names` are those that it may use.
  Expression(std::string parameter, std::string text, std::span<const std::string> names);

  /// `values` are those of the names. With integers, overflow and division by zero are errors.
  double real(std::span<const std::int64_t> values) const;
  /// The same, where it must be a whole number in that range.
  std::int64_t integer(std::span<const std::int64_t> values, std::int64_t least, std::int64_t most) const;

  /// The positions of the names that it uses.
  const std::vector<std::size_t>& names_used() const { return used_; }
  const std::string& text() const { return text_; }

 private:
  template <typename Convert>
  auto evaluate(std::span<const std::int64_t> values, const Convert& convert) const;
  [[noreturn]] void fail(const std::string& reason) const;

  std::string parameter_;
  std::string text_;
  std::vector<std::string> names_;
  std::vector<std::size_t> used_;
};

}  // namespace metalloid::triton
