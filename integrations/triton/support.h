// Both C APIs, with exceptions for their errors and owners for their handles.
#pragma once

#include "server_api.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <metalloid/metalloid.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace metalloid::triton {

using Shape = std::vector<std::int64_t>;

/// Why a model does not load, or a request fails.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& message, api::Code code = api::Code::invalid_argument)
      : std::runtime_error(message), code_(code) {}

  api::Code code() const { return code_; }

 private:
  api::Code code_;
};

template <typename... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Failure(fmt::format(format, std::forward<Arguments>(arguments)...));
}

template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { kRelease(handle); }
};
template <typename T, auto kRelease>
using Owner = std::unique_ptr<T, Releaser<kRelease>>;

using Buffer = Owner<metalloid_buffer, metalloid_buffer_release>;
using ServerError = Owner<api::Error, api::TRITONSERVER_ErrorDelete>;

inline void check(api::Error* error) {
  if (const ServerError owner{error}) {
    throw Failure(api::TRITONSERVER_ErrorMessage(error), api::TRITONSERVER_ErrorCode(error));
  }
}

inline void check(metalloid_error* error) {
  if (const Owner<metalloid_error, metalloid_error_release> owner{error}) {
    const metalloid_status status = metalloid_error_status(error);
    const bool is_callers =
        status == METALLOID_ERROR_ARGUMENT || status == METALLOID_ERROR_INDEX || status == METALLOID_ERROR_COMPILE;
    throw Failure(metalloid_error_message(error), is_callers ? api::Code::invalid_argument
                                                  : status == METALLOID_ERROR_OUT_OF_MEMORY ? api::Code::unavailable
                                                                                            : api::Code::internal);
  }
}

/// Calls a function of either API whose last parameter takes its result.
template <typename Result, typename Function, typename... Arguments>
Result get(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

/// The same, for a handle that we then own.
template <typename Handle, typename Function, typename... Arguments>
Handle make(Function function, Arguments... arguments) {
  return Handle(get<typename Handle::pointer>(function, arguments...));
}

inline ServerError to_server_error(const std::exception& error) {
  const auto* failure = dynamic_cast<const Failure*>(&error);
  return ServerError(api::TRITONSERVER_ErrorNew(failure ? failure->code() : api::Code::internal, error.what()));
}

inline void log(api::LogLevel level, const char* message) {
  const ServerError ignored(api::TRITONSERVER_LogMessage(level, "metalloid", 0, message));
}

/// For a call whose failure no client can be told of.
inline void log_failure(api::Error* error) {
  if (const ServerError owner{error}) log(api::LogLevel::error, api::TRITONSERVER_ErrorMessage(error));
}

}  // namespace metalloid::triton
