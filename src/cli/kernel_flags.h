#pragma once

#include "cli/commands.h"
#include "cli/worker.h"
#include "harness/values.h"

#include <metalloid/device.hpp>

#include <optional>
#include <string>
#include <string_view>

// What the flags mean that every compiling verb shares.
namespace metalloid::cli {

/// Reads `X[,Y,Z]`. Nothing if the flag was not given.
std::optional<Size3> parse_size(std::string_view flag, std::string_view text);

Constants parse_constants(const KernelFlags& flags);

CompileOptions compile_options(const KernelFlags& flags);

/// To the command line, a file that cannot be read is a failure and not wrong usage.
Source read_source(const std::string& path);

/// Begins a step of the worker's job under the deadline of --timeout.
void begin_compiling(const Worker& worker, const std::string& what, const KernelFlags& flags);

void print_warnings(const std::vector<Diagnostic>& warnings);

/// Compiles or loads the file as one step of the worker's job, and prints its warnings.
Library compile_file(const Worker& worker, const Device& device, const KernelFlags& flags);

/// The kernel that --kernel names, or else the only one.
std::string choose_kernel(const Library& library, const KernelFlags& flags);

/// On one line of standard output.
void print_json(const Json& json);

}  // namespace metalloid::cli
