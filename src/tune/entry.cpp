#include "tune/entry.h"

#include "core/near_names.h"
#include "select/database.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace metalloid::tune {

Entry Entry::part(const Json& json, std::string_view step) const {
  Entry entry(json, fmt::format("{}{}{}", place_, is_root_ ? ": " : step.starts_with('[') ? "" : ".", step));
  entry.is_root_ = false;
  return entry;
}

void Entry::expect(bool is_right, std::string_view what) const {
  if (is_right) return;
  const std::string got = json_->is_array() ? "a list" : json_->is_object() ? "an object" : json_->dump().substr(0, 60);
  refuse("expected {}, but got {}", what, got);
}

std::optional<Entry> Entry::find(std::string_view key) const {
  expect(json_->is_object(), "an object");
  const auto found = json_->find(key);
  if (found == json_->end() || found->is_null()) return std::nullopt;
  return part(*found, key);
}

Entry Entry::at(std::string_view key) const {
  std::optional<Entry> found = find(key);
  if (!found) refuse("\"{}\" is missing", key);
  return *std::move(found);
}

std::vector<std::pair<std::string, Entry>> Entry::members() const {
  expect(json_->is_object(), "an object");
  std::vector<std::pair<std::string, Entry>> members;
  for (const auto& [key, value] : json_->get_ref<const Json::object_t&>()) {
    if (!value.is_null()) members.emplace_back(key, part(value, key));
  }
  return members;
}

std::vector<Entry> Entry::items() const {
  expect(json_->is_array(), "a list");
  std::vector<Entry> items;
  for (const Json& item : *json_) {
    const bool is_named = item.is_object() && item.contains("name") && item["name"].is_string();
    items.push_back(part(item, fmt::format("[{}]{}", items.size(), is_named ? "(" + item["name"].dump() + ")" : "")));
  }
  return items;
}

std::vector<Entry> Entry::one_or_more() const { return json_->is_array() ? items() : std::vector{*this}; }

const std::string& Entry::text() const {
  expect(json_->is_string(), "a string");
  return json_->get_ref<const std::string&>();
}

bool Entry::flag() const {
  expect(json_->is_boolean(), "true or false");
  return json_->get<bool>();
}

std::optional<bool> Entry::flag(std::string_view key) const {
  const std::optional<Entry> found = find(key);
  return found ? std::optional(found->flag()) : std::nullopt;
}

Value Entry::value() const {
  std::optional<Value> value = select::to_value(*json_);
  expect(value.has_value(), "a number or a string");
  return *std::move(value);
}

void Entry::allow_only(const std::vector<std::string>& keys) const {
  for (const auto& [key, member] : members()) {
    if (std::ranges::count(keys, key) == 0) member.refuse("there is no such key here; {}", suggest_names(key, keys));
  }
}

Value Scope::look_up(std::string_view name, bool needed) {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  const std::size_t visible = std::min(visible_, definitions_->size());
  for (std::size_t i = 0; i < visible; ++i) {
    const auto& [defined, entry] = (*definitions_)[i];
    if (defined != name) continue;
    if (!needed && !checked_.emplace(name).second) return 1;
    const std::size_t outer_visible = std::exchange(visible_, i);
    const bool outer_live = std::exchange(live_, needed);
    Value result = value(entry);
    visible_ = outer_visible;
    live_ = outer_live;
    if (needed) values_.emplace(name, result);
    return result;
  }
  if (const Value* size = shape_->find(name)) {
    if (used_ != nullptr) used_->emplace(name);
    return *size;
  }
  std::vector<std::string> names;
  names.reserve(shape_->sizes.size() + values_.size() + visible);
  for (const auto& size : shape_->sizes) names.push_back(size.first);
  for (const auto& known : values_) names.push_back(known.first);
  for (std::size_t i = 0; i < visible; ++i) names.push_back((*definitions_)[i].first);
  metalloid::refuse("'{}' is not defined here, nor by the shape at {}; {}", name, shape_->place,
                    suggest_names(name, names));
}

Value Scope::evaluate(const Entry& entry, std::string_view expression) {
  const Lookup lookup = [this](std::string_view name, bool needed) { return look_up(name, needed); };
  return entry.placing([&] { return tune::evaluate(expression, lookup, live_); });
}

Value Scope::value(const Entry& entry) {
  if (!entry.json().is_string()) return entry.value();
  return entry.text().starts_with('{') ? fill(entry) : evaluate(entry, entry.text());
}

std::int64_t Scope::integer(const Entry& entry, std::int64_t least, std::int64_t most) {
  const std::int64_t result = entry.placing([&] { return to_integer(value(entry)); });
  if (result < least || result > most) entry.refuse("expected a number from {} to {}, but got {}", least, most, result);
  return result;
}

double Scope::real(const Entry& entry) {
  return entry.placing([&] { return to_real(value(entry)); });
}

Value Scope::fill(const Entry& entry) {
  std::string_view rest = entry.text();
  std::string filled;
  for (std::size_t open = 0; (open = rest.find('{')) != std::string_view::npos;) {
    const std::size_t close = rest.find('}', open);
    if (close == std::string_view::npos) entry.refuse("a '{{' has no '}}'");
    Value part = evaluate(entry, rest.substr(open + 1, close - open - 1));
    if (close - open + 1 == entry.text().size()) return part;
    filled.append(rest.substr(0, open)).append(to_text(part));
    rest.remove_prefix(close + 1);
  }
  return filled.append(rest);
}

}  // namespace metalloid::tune
