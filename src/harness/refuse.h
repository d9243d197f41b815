#pragma once

#include <metalloid/error.hpp>

#include <fmt/format.h>

#include <utility>

namespace metalloid {

/// Stops because what the user wrote is malformed, or does not fit the kernel.
template <typename... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw ArgumentError(fmt::format(message, std::forward<Arguments>(arguments)...));
}

/// Stops because of a file, a kernel or the system.
template <typename... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Error(fmt::format(message, std::forward<Arguments>(arguments)...));
}

}  // namespace metalloid
