#include "select/database.h"

#include "core/environment.h"
#include "harness/refuse.h"
#include "runtime/replace_file.h"
#include "tensor/files.h"

#include <fmt/ranges.h>
#include <sys/file.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>

namespace metalloid::select {
namespace {

namespace fs = std::filesystem;

constexpr const char* kVariable = "METALLOID_TUNING_DB";
constexpr const char* kFormat = "metalloid-tuning";
constexpr int kVersion = 1;
constexpr std::uint64_t kMaxBytes = std::uint64_t{64} << 20;

/// The stride of an axis of one element does not matter.
std::string describe(const Layout& layout) {
  Strides strides = layout.strides;
  bool is_row_major = true;
  std::int64_t next = 1;
  for (std::size_t axis = strides.size(); axis-- > 0; next *= layout.shape[axis]) {
    if (layout.shape[axis] == 1) strides[axis] = 0;
    is_row_major = is_row_major && (layout.shape[axis] == 1 || strides[axis] == next);
    if (layout.shape[axis] == 0) break;
  }
  const std::string text = fmt::format("{}[{}]", to_string(layout.dtype), fmt::join(layout.shape, ","));
  return is_row_major ? text : fmt::format("{}:[{}]", text, fmt::join(strides, ","));
}

/// Empty for a real number.
std::string describe(const Attribute& value, std::int64_t added_to_negatives) {
  if (const auto* flag = std::get_if<bool>(&value)) return fmt::to_string(*flag);
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* dtype = std::get_if<DType>(&value)) return std::string(to_string(*dtype));
  std::vector<std::int64_t> list;
  if (const auto* lone = std::get_if<std::int64_t>(&value)) list = {*lone};
  if (const auto* many = std::get_if<std::vector<std::int64_t>>(&value)) list = *many;
  for (std::int64_t& item : list) item += item < 0 ? added_to_negatives : 0;
  return fmt::to_string(fmt::join(list, ","));
}

/// With the keys of the shape sorted.
std::string identity(const Json& winner) {
  nlohmann::json parts;
  for (const char* key : {"device", "op", "kernel", "shape"})
    parts.push_back(nlohmann::json(winner.value(key, Json())));
  return parts.dump();
}

/// One winner to a line, so that files can be compared.
std::string to_text(const Json& database) {
  const auto dump = [](const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); };
  std::string text = "{";
  for (const auto& [key, value] : database.items()) {
    if (key != "winners") text += fmt::format("{}: {}, ", dump(key), dump(value));
  }
  std::vector<std::string> lines;
  lines.reserve(database.at("winners").size());
  for (const Json& winner : database.at("winners")) lines.push_back(dump(winner));
  return text + fmt::format("\"winners\": [\n{}\n]}}\n", fmt::join(lines, ",\n"));
}

}  // namespace

bool is_off() { return environment_text(kVariable) == "off"; }

fs::path database_path() {
  if (is_off()) return {};
  if (const auto path = environment_text(kVariable)) return *path;
  if (const auto xdg = environment_text("XDG_DATA_HOME"); xdg && xdg->starts_with('/')) {
    return fs::path(*xdg) / "metalloid" / "tuning.json";
  }
  const auto home = environment_text("HOME");
  return home ? fs::path(*home) / ".local" / "share" / "metalloid" / "tuning.json" : fs::path();
}

Json parse_database(std::string_view text) {
  Json database = parse_json(text);
  if (!database.is_object() || database.value("format", Json()) != kFormat) fail("it is not a tuning database");
  if (const Json version = database.value("version", Json()); version != kVersion) {
    fail("it is of version {}, and this Metalloid knows version {}", version.dump(), kVersion);
  }
  const Json& winners = database["winners"];
  if (!winners.is_array() || !std::ranges::all_of(winners, &Json::is_object)) fail("its list of winners is damaged");
  return database;
}

Json read_database(const fs::path& path) {
  Json database = {{"format", kFormat}, {"version", kVersion}, {"winners", Json::array()}};
  if (!fs::is_regular_file(path) || fs::is_empty(path)) return database;

  tensor::read_file(path, [&](std::istream& file) {
    const std::uint64_t size = tensor::size_of_file(file);
    if (size > kMaxBytes) fail("it is over {} MiB", kMaxBytes >> 20);
    database = parse_database(tensor::read_at(file, 0, size));
  });
  return database;
}

std::string shape_key(const OpProblem& problem) {
  std::vector<std::string> parts;
  parts.reserve(problem.inputs.size() + problem.attributes.size());
  for (const OpInputLayout& input : problem.inputs) {
    parts.push_back(input.array() != nullptr ? describe(*input.array()) : input.number() != nullptr ? "number" : "-");
  }
  while (!parts.empty() && parts.back() == "-") parts.pop_back();
  const Layout* first = problem.inputs.empty() ? nullptr : problem.inputs.front().array();
  for (const auto& [name, value] : problem.attributes) {
    const std::string text = describe(value, name == "dim" && first != nullptr ? std::ssize(first->shape) : 0);
    // `alpha=1` and `alpha=1.0` are one call.
    const bool is_scale = name == "alpha" || name == "beta" || name == "eps" || name == "correction";
    if (!text.empty() && !is_scale) parts.push_back(name + "=" + text);
  }
  if (problem.half_precision) parts.emplace_back("half_precision");
  if (problem.software_float64) parts.emplace_back("software_float64");
  return fmt::to_string(fmt::join(parts, " "));
}

Json to_json(const TuneValues& values) {
  Json object = Json::object();
  for (const auto& [name, value] : values)
    object[name] = std::visit([](const auto& held) { return Json(held); }, value);
  return object;
}

std::optional<TuneValues::mapped_type> to_value(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_boolean()) return std::int64_t{value.get<bool>()};
  if (!value.is_number()) return std::nullopt;
  if (value.is_number_float() || value.get<double>() >= 0x1p63) return value.get<double>();
  return value.get<std::int64_t>();
}

void store_winners(const fs::path& path, const Json& winners) {
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  if (fs::exists(target) && !fs::is_regular_file(target)) fail("{} is not a file", path.string());
  fs::create_directories(target.parent_path());
  // The database itself cannot carry the lock, as it is replaced.
  const std::string lock_path = target.string() + ".lock";
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> lock(std::fopen(lock_path.c_str(), "ae"), std::fclose);
  if (!lock || flock(fileno(lock.get()), LOCK_EX) != 0) {
    fail("cannot lock {}: {}", lock_path, std::generic_category().message(errno));
  }
  Json database = read_database(target);
  Json& stored = database["winners"];
  std::map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < stored.size(); ++i) places[identity(stored[i])] = i;
  for (const Json& winner : winners) stored[places.try_emplace(identity(winner), stored.size()).first->second] = winner;
  runtime::replace_file(target, {to_text(database)});
}

}  // namespace metalloid::select
