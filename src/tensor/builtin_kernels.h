// The MSL files of kernels/, which the build embeds.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace metalloid::tensor {

/// These files as one text. Each `#include "NAME"` is relative to its own file, and is put in once.
std::string builtin_text(std::span<const std::string_view> paths);

}  // namespace metalloid::tensor
