// What every function of the C API does at its edge: check pointers, and turn exceptions into errors.
#pragma once

#include <metalloid/metalloid.h>
#include <metalloid/error.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace metalloid::c {

/// A mistake that only a caller in C can make. Its message is given the name of the function.
class Misuse : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

/// Throws Misuse: "NAME FAULT".
[[noreturn]] void refuse(std::string_view name, std::string_view fault);
[[noreturn]] void refuse_value(std::string_view name, std::int64_t value);

/// Describes the exception that is being handled.
metalloid_error* current_error(const char* function) noexcept;

template <typename Body>
metalloid_error* guard(Body body, const char* function = __builtin_FUNCTION()) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_error(function);
  }
}

template <typename T>
T& need(T* pointer, std::string_view name) {
  if (pointer == nullptr) refuse(name, "is NULL");
  return *pointer;
}

inline const char* need_text(const char* text, std::string_view name) { return &need(text, name); }

/// Guards a call that gives one value. The place for it is checked first, and is zero after an error.
template <typename T, typename Body>
metalloid_error* give(T* result, Body body, const char* function = __builtin_FUNCTION()) noexcept {
  return guard(
      [&] {
        need(result, "the place for the result") = {};
        *result = body();
      },
      function);
}

/// The same, for a new handle that is made from what `body` returns.
template <typename Handle, typename Body>
metalloid_error* create(Handle** result, Body body, const char* function = __builtin_FUNCTION()) noexcept {
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `give` catches it
  return give(result, [&] { return new Handle(body()); }, function);
}

/// Refuses a NULL array that is not empty, and one that no memory could hold.
void check_array(const void* first, std::size_t count, std::size_t element_size, std::string_view name);

template <typename T>
std::span<T> array(T* first, std::size_t count, std::string_view name) {
  check_array(static_cast<const void*>(first), count, sizeof(T), name);
  return {first, count};
}

inline std::span<const std::byte> bytes_of(const void* first, std::size_t size, std::string_view name) {
  return array(static_cast<const std::byte*>(first), size, name);
}

inline std::span<std::byte> room_of(void* first, std::size_t size, std::string_view name) {
  return array(static_cast<std::byte*>(first), size, name);
}

/// A C++ enumeration whose values, up to `last`, are those of the C one.
template <typename Enum>
Enum enum_of(std::int32_t value, Enum last, std::string_view name) {
  if (value < 0 || value > static_cast<std::int32_t>(last)) refuse_value(name, value);
  return static_cast<Enum>(value);
}

// A struct that starts with `struct_size` has had one size so far. When one grows, these must take its old size too.

void check_struct_size(std::size_t given, std::size_t known, std::string_view name);
/// A caller that was built for a later release may have more fields, but must not have set them.
void check_unknown_fields(const void* given, std::size_t size, std::size_t known, std::string_view name);

template <typename T>
const T& read_struct(const T* given, std::string_view name) {
  check_struct_size(need(given, name).struct_size, sizeof(T), name);
  check_unknown_fields(given, given->struct_size, sizeof(T), name);
  return *given;
}

template <typename T>
void write_struct(T* to, T value, std::string_view name) {
  value.struct_size = need(to, name).struct_size;
  check_struct_size(value.struct_size, sizeof(T), name);
  *to = value;
}

/// Borrows the strings of `diagnostic`.
metalloid_diagnostic describe(const Diagnostic& diagnostic);

}  // namespace metalloid::c
