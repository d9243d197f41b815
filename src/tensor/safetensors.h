// The header of a safetensors file, for readers that fetch the tensors' bytes themselves.
#pragma once

#include <metalloid/tensor.hpp>

#include <cstdint>
#include <iosfwd>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace metalloid::tensor {

struct SafetensorsEntry {
  std::string name;
  Layout layout;
  /// From `SafetensorsHeader::data_start`.
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

struct SafetensorsHeader {
  /// In the order of their data, which they cover exactly.
  std::vector<SafetensorsEntry> entries = {};
  std::map<std::string, std::string> metadata = {};
  std::uint64_t data_start = 0;
  std::uint64_t file_size = 0;
};

/// To be called within `read_file`.
SafetensorsHeader read_safetensors_header(std::istream& file);

/// The JSON parser would spend gigabytes on brackets alone. `what` names the text in the error.
void check_json_depth(std::string_view text, std::string_view what);

}  // namespace metalloid::tensor
