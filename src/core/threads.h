#pragma once

#include <cstddef>
#include <functional>

namespace metalloid {

/// A CPU kernel spills the registers of 32 lanes to its stack. Pages that it does not touch cost nothing.
constexpr std::size_t kThreadStackBytes = std::size_t{64} << 20;

/// Starts a detached thread that has a large stack, the default floating-point environment and the process's cores,
/// whatever its creator has.
void start_thread(const char* name, std::function<void()> body, std::size_t stack_bytes = kThreadStackBytes);

}  // namespace metalloid
