// The forms of a report. Each is made from the JSON one, which docs/tuning.md describes.
#pragma once

#include "harness/values.h"

#include <metalloid/device.hpp>

#include <string>
#include <vector>

namespace metalloid::tune {

std::string to_table(const Json& report);
std::string to_csv(const Json& report);
std::string to_html(const Json& report);

/// The most that the device reads from memory and computes in float32, as "gb_per_s" and "gflop_per_s".
Json measure_roofs(const Device& device);

// What the table and the page share.

/// The shape's results that are not skipped: the right ones from the fastest on, then the wrong, then the failed.
std::vector<const Json*> ranked(const Json& report, const Json& shape);
/// The names of the shape's skipped variants, by reason.
std::vector<std::pair<std::string, std::vector<std::string>>> skipped(const Json& report, const Json& shape);
/// With its back end, if it has one.
std::string full_name(const Json& result);
/// A few digits, or "-" for null.
std::string figure(const Json& number);
/// "best", "best, tie", "tie" or the status.
std::string standing(const Json& result);

struct Column {
  const char* key;
  const char* title;
};
const std::vector<Column>& figure_columns();

}  // namespace metalloid::tune
