#pragma once

#include "harness/values.h"

#include <metalloid/library.hpp>

#include <string>
#include <vector>

// What `compile --list` shows.
namespace metalloid::cli {

/// As in a signature: "const device float* x".
std::string declaration(const ArgumentInfo& argument);

std::string listing_text(const Library& library, const std::vector<std::string>& kernels);
Json listing_json(const Library& library, const std::vector<std::string>& kernels);

}  // namespace metalloid::cli
