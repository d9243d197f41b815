#pragma once

#include <span>
#include <string>
#include <string_view>

namespace metalloid::fusion {

/// What `user` needs of the headers that these files of kernels/ are or include: the paragraphs that define the names
/// in it, and the names in those in turn.
std::string excerpt_for(std::string_view user, std::span<const std::string_view> files, bool has_float64);

}  // namespace metalloid::fusion
