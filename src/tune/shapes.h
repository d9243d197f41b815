// Files of shapes: Markdown lists and CSV.
#pragma once

#include "tune/expression.h"

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace metalloid::tune {

/// One row of sizes.
struct Case {
  /// In the file's order.
  std::vector<std::pair<std::string, Value>> sizes;
  /// Where it was written: "sizes.csv:3".
  std::string place;
  /// Its default back end, if it names one.
  std::string backend = {};

  /// In another case of letters, if need be.
  const Value* find(std::string_view name) const;
  /// "n=896 k=896".
  std::string label() const;
};

struct Cases {
  std::vector<Case> list;
  std::vector<std::string> warnings = {};

  /// Leaves out one that repeats an earlier one. Its `backend` may still be among its sizes.
  void add(Case shape);
};

/// A file's bytes. Throws an Error that names it.
std::string read_text(const std::filesystem::path& path);

/// Throws an ArgumentError that names the file and the line.
Cases parse_shapes(std::string_view text, const std::string& file);

}  // namespace metalloid::tune
