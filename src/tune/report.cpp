#include "tune/report.h"

#include "harness/text.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace metalloid::tune {
namespace {

constexpr std::size_t kMaxNamesShown = 3;
constexpr std::size_t kLeastColumnWidth = 7;

std::string cell(const Column& column, std::string_view text) {
  return fmt::format("  {:>{}}", text, std::max(std::string_view(column.title).size(), kLeastColumnWidth));
}

std::string shape_table(const Json& report, const Json& shape) {
  const std::vector<const Json*> results = ranked(report, shape);
  std::size_t width = 7;
  for (const Json* result : results) width = std::max(width, full_name(*result).size());
  std::string text = printable(shape["shape"]) + "\n";
  if (!results.empty()) {
    text += fmt::format("  {:<{}}  {:<9}", "variant", width, "status");
    for (const Column& column : figure_columns()) text += cell(column, column.title);
    text += '\n';
  }
  for (const Json* result : results) {
    text += fmt::format("  {:<{}}  {:<9}", printable(full_name(*result)), width, standing(*result));
    for (const Column& column : figure_columns()) text += cell(column, figure((*result)[column.key]));
    text += '\n';
    const std::string reason = (*result)["reason"];
    // Of a compiler's messages, the first error says most.
    const std::vector<std::string_view> lines = split(reason, '\n');
    const auto error = std::ranges::find_if(lines, [](auto line) { return line.find("error: ") != line.npos; });
    if (!reason.empty()) text += "    " + printable(std::string(error == lines.end() ? lines.front() : *error)) + "\n";
  }
  for (auto [reason, names] : skipped(report, shape)) {
    if (const std::size_t count = names.size(); count > kMaxNamesShown) {
      names.resize(kMaxNamesShown);
      names.push_back(fmt::format("and {} more", count - kMaxNamesShown));
    }
    text += printable(fmt::format("  skipped, as {}: {}", reason, fmt::join(names, ", "))) + "\n";
  }
  if (shape.value("untried", 0) != 0)
    text += fmt::format("  {} not tried within the budget\n", shape["untried"].dump());
  return text;
}

std::string csv_cell(const Json& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  const std::string& text = value.get_ref<const std::string&>();
  // A spreadsheet would take these for the start of a formula.
  const std::string_view start = trim(text).substr(0, 1);
  std::string cell = start.find_first_of("=+-@") == 0 ? "\"'" : "\"";
  for (const char c : text) cell += c == '"' ? "\"\"" : std::string(1, c);
  return text.empty() ? "" : cell + "\"";
}

}  // namespace

const std::vector<Column>& figure_columns() {
  static const std::vector<Column> kColumns = {{"time_us", "device us"},           {"spread_us", "spread us"},
                                               {"round_trip_us", "round trip us"}, {"gb_per_s", "GB/s"},
                                               {"gflop_per_s", "GFLOP/s"},         {"max_abs_error", "abs. error"},
                                               {"max_rel_error", "rel. error"}};
  return kColumns;
}

std::vector<const Json*> ranked(const Json& report, const Json& shape) {
  std::vector<const Json*> results;
  for (const Json& result : report["results"]) {
    if (result["shape"] == shape["shape"] && result["status"] != "skipped") results.push_back(&result);
  }
  std::ranges::sort(results, {}, [](const Json* result) {
    const Json& status = (*result)["status"];
    const Json& time = (*result)["time_us"];
    return std::tuple(status == "ok"      ? 0
                      : status == "wrong" ? 1
                                          : 2,
                      time.is_null() ? HUGE_VAL : time.get<double>(), (*result)["best"] != true, result);
  });
  return results;
}

std::vector<std::pair<std::string, std::vector<std::string>>> skipped(const Json& report, const Json& shape) {
  std::map<std::string, std::vector<std::string>> names;
  for (const Json& result : report["results"]) {
    if (result["shape"] == shape["shape"] && result["status"] == "skipped")
      names[result["reason"]].push_back(full_name(result));
  }
  return {names.begin(), names.end()};
}

std::string full_name(const Json& result) {
  const std::string name = result["variant"];
  return result["backend"].is_null() ? name : result["backend"].get<std::string>() + "/" + name;
}

std::string figure(const Json& number) {
  if (!number.is_number() || !std::isfinite(number.get<double>())) return "-";
  const double value = number;
  if (value == 0) return "0";
  if (value < 0.001 || value >= 1e9) return fmt::format("{:.1e}", value);
  return fmt::format("{:.{}f}", value, value < 0.1 ? 4 : value < 1 ? 3 : value < 10 ? 2 : value < 100 ? 1 : 0);
}

std::string standing(const Json& result) {
  if (result["best"] == true) return result["tie"] == true ? "best, tie" : "best";
  return result["tie"] == true ? "tie" : result["status"].get<std::string>();
}

std::string to_table(const Json& report) {
  std::string text =
      printable(fmt::format("{} on {}", report["name"].get<std::string>(), report["device_name"].get<std::string>())) +
      "\n";
  for (const Json& shape : report["shapes"]) text += "\n" + shape_table(report, shape);
  return text;
}

std::string to_csv(const Json& report) {
  std::vector<std::string> keys = {"variant", "backend", "shape", "status", "best", "tie"};
  for (const Column& column : figure_columns()) keys.emplace_back(column.key);
  keys.insert(keys.end(), {"samples", "reason"});
  std::string text = fmt::format("{}\n", fmt::join(keys, ","));
  for (const Json& result : report["results"]) {
    for (const std::string& key : keys) text += csv_cell(result[key]) + (&key == &keys.back() ? "\n" : ",");
  }
  return text;
}

}  // namespace metalloid::tune
