#pragma once

#include <optional>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

namespace metalloid::ops {

/// The bytes of some values, by which a table in memory finds them. Different values give different bytes.
struct Key {
  std::string bytes;

  template <typename... Values>
  void add(const Values&... values) {
    (add_one(values), ...);
  }

 private:
  template <typename T>
    requires std::is_scalar_v<T>
  void add_one(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  }
  void add_one(const std::string& text) {
    add_one(text.size());
    bytes += text;
  }
  template <typename T>
  void add_one(const std::vector<T>& values) {
    add_one(values.size());
    for (const T& value : values) add_one(value);
  }
  template <typename T>
  void add_one(const std::optional<T>& value) {
    add_one(value.has_value());
    if (value) add_one(*value);
  }
  template <typename... Types>
  void add_one(const std::variant<Types...>& value) {
    add_one(static_cast<char>(value.index()));
    std::visit([this](const auto& held) { this->add_one(held); }, value);
  }
};

}  // namespace metalloid::ops
