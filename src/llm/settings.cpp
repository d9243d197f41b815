#include "llm/settings.h"

#include "tensor/files.h"
#include "tensor/safetensors.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

namespace metalloid::llm {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t kMaxFileSize = 16'000'000;
constexpr double kMaxExactInteger = 0x1p53;

Json parse(const std::string& text) {
  // The parser takes a null for the end.
  if (text.find('\0') != std::string::npos) throw Error("it is not UTF-8 text");
  tensor::check_json_depth(text, "it");
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    const std::string_view before = std::string_view(text).substr(0, error.byte - 1);
    throw Error(fmt::format("it is not valid JSON: see line {}", std::ranges::count(before, '\n') + 1));
  } catch (const Json::out_of_range&) {
    throw Error("it has a number that is too large");
  }
}

/// Some writers give whole numbers a fraction: 4096.0.
bool is_whole(const Json& value) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return number == std::trunc(number) && std::abs(number) <= kMaxExactInteger;
}

}  // namespace

Settings::Settings(Json values, std::string place)
    : values_(std::make_shared<const Json>(std::move(values))), place_(std::move(place)) {}

Settings Settings::read(const std::filesystem::path& file) {
  Json values;
  tensor::read_file(file, [&](std::istream& stream) {
    const std::uint64_t size = tensor::size_of_file(stream);
    if (size > kMaxFileSize) throw Error("it is over the limit of 16 MB");
    values = parse(tensor::read_at(stream, 0, size));
    if (!values.is_object()) throw Error("it is not a JSON object");
  });
  return {std::move(values), file.string() + ": "};
}

const Json* Settings::find(const std::string& key) const {
  const auto item = values_->find(key);
  return item == values_->end() || item->is_null() ? nullptr : &*item;
}

bool Settings::has(const std::string& key) const { return find(key) != nullptr; }

bool Settings::is_null(const std::string& key) const { return values_->contains(key) && !has(key); }

bool Settings::has_object(const std::string& key) const { return has(key) && values_->at(key).is_object(); }

std::vector<std::string> Settings::keys() const {
  std::vector<std::string> keys;
  for (auto item = values_->begin(); item != values_->end(); ++item) keys.push_back(item.key());
  return keys;
}

std::optional<bool> Settings::flag(const std::string& key) const {
  const Json* value = find(key);
  if (value == nullptr) return {};
  if (!value->is_boolean()) refuse(key, "it must be true or false");
  return value->get<bool>();
}

std::optional<std::int64_t> Settings::integer(const std::string& key, std::int64_t least, std::int64_t most) const {
  const Json* value = find(key);
  if (value == nullptr) return {};
  if (!is_whole(*value) || value->get<std::int64_t>() < least || value->get<std::int64_t>() > most) {
    refuse(key, fmt::format("it must be an integer from {} to {}", least, most));
  }
  return value->get<std::int64_t>();
}

std::optional<double> Settings::number(const std::string& key) const {
  const Json* value = find(key);
  if (value == nullptr) return {};
  if (!value->is_number() || std::abs(value->get<double>()) > std::numeric_limits<float>::max()) {
    refuse(key, "it must be a number that float32 can hold");
  }
  return value->get<double>();
}

std::optional<double> Settings::positive(const std::string& key) const {
  const std::optional<double> value = number(key);
  if (value && *value < std::numeric_limits<float>::min()) refuse(key, "it must be above 0");
  return value;
}

std::optional<std::string> Settings::text(const std::string& key) const {
  const Json* value = find(key);
  if (value == nullptr) return {};
  if (!value->is_string()) refuse(key, "it must be text");
  return value->get<std::string>();
}

std::optional<std::vector<std::string>> Settings::texts(const std::string& key) const {
  const Json* value = find(key);
  if (value == nullptr) return {};
  const auto is_text = [](const Json& item) { return item.is_string(); };
  if (!value->is_array() || !std::all_of(value->begin(), value->end(), is_text)) {
    refuse(key, "it must be a list of names");
  }
  return value->get<std::vector<std::string>>();
}

std::optional<std::vector<std::int64_t>> Settings::integers(const std::string& key) const {
  const Json* value = find(key);
  if (value == nullptr) return {};
  if (is_whole(*value)) return std::vector{value->get<std::int64_t>()};
  if (!value->is_array() || !std::all_of(value->begin(), value->end(), is_whole)) {
    refuse(key, "it must be an integer or a list of integers");
  }
  return value->get<std::vector<std::int64_t>>();
}

Settings Settings::object(const std::string& key) const {
  const Json* value = find(key);
  if (value != nullptr && !value->is_object()) refuse(key, "it must be a JSON object");
  return {value != nullptr ? *value : Json::object(), place_ + key + "."};
}

Settings Settings::over(const Settings& base) const {
  if (values_->empty()) return base;
  Json merged = *base.values_;
  merged.update(*values_);
  return {std::move(merged), place_};
}

void Settings::refuse(const std::string& key, const std::string& reason) const {
  const auto item = values_->find(key);
  throw FileError(
      fmt::format("{}{} is {:.200}, but {}", place_, key, item == values_->end() ? "missing" : item->dump(), reason));
}

}  // namespace metalloid::llm
