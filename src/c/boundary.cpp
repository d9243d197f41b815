#include "c/boundary.h"

#include <metalloid/tensor.hpp>
#include <metalloid/tensor_files.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <new>
#include <vector>

struct metalloid_error {
  metalloid_status status = METALLOID_OK;
  std::string message = {};
  std::vector<metalloid::Diagnostic> diagnostics = {};
  std::vector<metalloid_diagnostic> described = {};
};

namespace metalloid::c {
namespace {

/// No struct will grow this large, so a larger `struct_size` was never set.
constexpr std::size_t kMaxStructSize = 1024;

/// Stands in when there is no memory for an error. Its message is short enough to need none either.
metalloid_error* out_of_memory() {
  static metalloid_error error{METALLOID_ERROR_OUT_OF_MEMORY, "out of memory"};
  return &error;
}

metalloid_status status_of(const std::exception& error) {
  // A class comes before its base.
  if (dynamic_cast<const IndexError*>(&error) != nullptr) return METALLOID_ERROR_INDEX;
  if (dynamic_cast<const FileError*>(&error) != nullptr) return METALLOID_ERROR_FILE;
  if (dynamic_cast<const ArgumentError*>(&error) != nullptr) return METALLOID_ERROR_ARGUMENT;
  if (dynamic_cast<const CompileError*>(&error) != nullptr) return METALLOID_ERROR_COMPILE;
  if (dynamic_cast<const OutOfMemoryError*>(&error) != nullptr) return METALLOID_ERROR_OUT_OF_MEMORY;
  if (dynamic_cast<const DeviceError*>(&error) != nullptr) return METALLOID_ERROR_DEVICE;
  if (dynamic_cast<const AssertionError*>(&error) != nullptr) return METALLOID_ERROR_ASSERTION;
  if (dynamic_cast<const InternalError*>(&error) != nullptr) return METALLOID_ERROR_INTERNAL;
  return METALLOID_ERROR_OTHER;
}

metalloid_error* make_error(const std::exception& cause, const char* function) {
  auto error = std::make_unique<metalloid_error>();
  error->status = status_of(cause);
  error->message = cause.what();
  if (dynamic_cast<const Misuse*>(&cause) != nullptr) error->message = fmt::format("{}: {}", function, cause.what());
  if (const auto* compile = dynamic_cast<const CompileError*>(&cause)) error->diagnostics = compile->diagnostics();
  for (const Diagnostic& diagnostic : error->diagnostics) error->described.push_back(describe(diagnostic));
  return error.release();
}

}  // namespace

void refuse(std::string_view name, std::string_view fault) { throw Misuse(fmt::format("{} {}", name, fault)); }

void refuse_value(std::string_view name, std::int64_t value) { refuse(name, fmt::format("cannot be {}", value)); }

metalloid_error* current_error(const char* function) noexcept {
  try {
    try {
      throw;
    } catch (const std::bad_alloc&) {
      return out_of_memory();
    } catch (const std::exception& error) {
      return make_error(error, function);
    } catch (...) {
      return make_error(Error("an exception of an unknown type was thrown"), function);
    }
  } catch (...) {
    return out_of_memory();
  }
}

void check_array(const void* first, std::size_t count, std::size_t element_size, std::string_view name) {
  // No address space is larger.
  constexpr std::size_t kMaxBytes = std::size_t{1} << 56;
  if (first == nullptr && count != 0) refuse(name, "is NULL");
  if (count > kMaxBytes / element_size) refuse(name, fmt::format("cannot have a length of {}", count));
}

void check_struct_size(std::size_t given, std::size_t known, std::string_view name) {
  if (given < known || given > kMaxStructSize || given % alignof(std::size_t) != 0) {
    refuse(name, fmt::format("has a struct_size of {}: set it to the size of the struct", given));
  }
}

void check_unknown_fields(const void* given, std::size_t size, std::size_t known, std::string_view name) {
  const std::span unknown = bytes_of(given, size, name).subspan(known);
  if (std::ranges::any_of(unknown, [](std::byte byte) { return byte != std::byte{0}; })) {
    refuse(name, fmt::format("sets a field that Metalloid {} does not have", metalloid_version()));
  }
}

metalloid_diagnostic describe(const Diagnostic& diagnostic) {
  return {.severity = static_cast<metalloid_severity>(diagnostic.severity),
          .file = diagnostic.file.c_str(),
          .line = diagnostic.line,
          .column = diagnostic.column,
          .message = diagnostic.message.c_str(),
          .source_line = diagnostic.source_line.c_str()};
}

}  // namespace metalloid::c

metalloid_status metalloid_error_status(const metalloid_error* error) {
  return error == nullptr ? METALLOID_OK : error->status;
}

const char* metalloid_error_message(const metalloid_error* error) {
  return error == nullptr ? "" : error->message.c_str();
}

const metalloid_diagnostic* metalloid_error_diagnostic(const metalloid_error* error, size_t index) {
  return error == nullptr || index >= error->described.size() ? nullptr : &error->described[index];
}

void metalloid_error_release(metalloid_error* error) {
  if (error != metalloid::c::out_of_memory()) delete error;
}
