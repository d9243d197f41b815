#include "harness/values.h"

#include "harness/numbers.h"
#include "harness/refuse.h"
#include "harness/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>
#include <variant>

namespace metalloid {
namespace {

using Kind = TypeInfo::Kind;

/// An index in a path makes the buffer grow to hold it.
constexpr std::size_t kMaxElementIndex = 1 << 20;
constexpr std::size_t kMaxUnsetShown = 8;
constexpr int kMaxJsonDepth = 64;
/// Keys are kept in order, and so are searched one by one.
constexpr std::size_t kMaxJsonKeys = 4096;

/// Reflection describes a vector by its dtype alone.
const TypeInfo& scalar_type(DType dtype) {
  static const auto kScalars = [] {
    std::array<TypeInfo, static_cast<std::size_t>(DType::float64) + 1> scalars;
    for (std::size_t i = 0; i < scalars.size(); ++i) {
      TypeInfo& scalar = scalars.at(i);
      scalar.kind = Kind::scalar;
      scalar.dtype = static_cast<DType>(i);
      scalar.name = to_string(scalar.dtype);
      scalar.size = size_of(scalar.dtype);
    }
    return scalars;
  }();
  return kScalars.at(static_cast<std::size_t>(dtype));
}

bool is_flat_list(const Json& value) {
  return value.is_array() && std::ranges::none_of(value, [](const Json& item) { return item.is_structured(); });
}

bool is_lone_zero(const Json& value) {
  const Json& lone = value.is_array() && value.size() == 1 ? value[0] : value;
  return lone == "0" || lone == 0;
}

bool is_sequence(const TypeInfo& type) { return type.kind == Kind::array || type.kind == Kind::matrix; }

}  // namespace

Json parse_json(std::string_view text) {
  std::vector<std::set<std::string>> keys;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > kMaxJsonDepth) fail("it is nested over {} deep", kMaxJsonDepth);
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(parsed.get<std::string>()).second) {
      fail("an object has the key '{}' twice", parsed.get<std::string>());
    }
    if (!keys.empty() && keys.back().size() > kMaxJsonKeys) fail("an object has over {} keys", kMaxJsonKeys);
    return event != Json::parse_event_t::object_end;
  };
  try {
    // Checking is a pass of its own, which drops each object: keeping them makes this parser take quadratic time.
    std::ignore = Json::parse(text, check);
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("{}", message.substr(message.find("] ") + 2));  // Less the library's own error code.
  }
}

const TypeInfo& innermost(const TypeInfo& type) {
  const TypeInfo* inner = &type;
  while (is_sequence(*inner)) inner = &inner->members.at(0);
  return *inner;
}

std::size_t count_numbers(const TypeInfo& type) {
  if (type.kind == Kind::scalar) return 1;
  if (type.kind == Kind::vector) return type.count;
  std::size_t count = 0;
  for (const TypeInfo& member : type.members) count += count_numbers(member);
  return is_sequence(type) ? type.count * count : count;
}

std::size_t ValueBuilder::count_members(const TypeInfo& type) {
  return type.kind == Kind::vector || is_sequence(type) ? type.count : type.members.size();
}

ValueBuilder::Place ValueBuilder::member(const Place& place, std::size_t index) {
  if (place.type->kind == Kind::structure) {
    const TypeInfo& type = place.type->members.at(index);
    return {&type, place.offset + type.offset, type.field.empty() ? place.name : place.name + "." + type.field};
  }
  const TypeInfo& type = is_sequence(*place.type) ? place.type->members.at(0) : scalar_type(place.type->dtype);
  return {&type, place.offset + (index * type.size), fmt::format("{}[{}]", place.name, index)};
}

ValueBuilder::Place ValueBuilder::field(const Place& place, std::string_view name) {
  const TypeInfo& type = *place.type;
  std::vector<std::string> names;
  if (type.kind == Kind::vector) {
    for (const char component : std::string_view("xyzw").substr(0, type.count)) names.emplace_back(1, component);
  } else if (type.kind == Kind::structure) {
    for (const TypeInfo& each : type.members) names.push_back(each.field);
  } else {
    refuse("{} is of type {}, which has no field '{}'", place.name, type.name, name);
  }
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    refuse("{} has no field '{}'; the fields of {} are {}", place.name, name, type.name, fmt::join(names, ", "));
  }
  return member(place, static_cast<std::size_t>(found - names.begin()));
}

ValueBuilder::Place ValueBuilder::element(std::size_t index) {
  const TypeInfo& type = argument_->type;
  bytes_.resize(std::max(bytes_.size(), (index + 1) * type.size));
  assigned_.resize(bytes_.size());
  return {&type, index * type.size, index == 0 ? argument_->name : fmt::format("{}[{}]", argument_->name, index)};
}

ValueBuilder::Place ValueBuilder::resolve(std::string_view path) {
  const auto take_index = [&](const std::string& name, std::size_t limit) {
    const std::size_t end = path.find(']');
    if (!path.starts_with('[') || end == std::string_view::npos) {
      refuse("expected .FIELD or [INDEX] after {}, not '{}'", name, path);
    }
    const std::string_view digits = std::exchange(path, path.substr(end + 1)).substr(1, end - 1);
    return parse_count(digits, "the index into " + name, limit);
  };
  const bool indexes_pointer = !argument_->reference && path.starts_with('[');
  Place place = element(indexes_pointer ? take_index(argument_->name, kMaxElementIndex) : 0);
  while (!path.empty()) {
    if (path.starts_with('.')) {
      const std::size_t end = std::min(path.find_first_of(".[", 1), path.size());
      place = field(place, std::exchange(path, path.substr(end)).substr(1, end - 1));
    } else if (place.type->kind == Kind::structure || count_members(*place.type) == 0) {
      refuse("{} is of type {}, which takes no index", place.name, place.type->name);
    } else {
      place = member(place, take_index(place.name, place.type->count - 1));
    }
  }
  return place;
}

void ValueBuilder::assign(std::string_view path, const Json& value) {
  if (count_numbers(argument_->type) == 0) {
    refuse("{} refers to {}, so it takes a .npy file, not values", argument_->name, argument_->type.name);
  }
  if (path.empty() && !argument_->reference && value.is_array()) {
    assign_elements(value);
  } else {
    assign(resolve(path), value);
  }
}

void ValueBuilder::assign_elements(const Json& value) {
  const TypeInfo& type = argument_->type;
  const std::size_t numbers = count_numbers(type);
  if (type.kind == Kind::structure && is_lone_zero(value)) {
    clear(element(0));
  } else if (is_flat_list(value)) {
    if (value.size() % numbers != 0) {
      refuse("{} got {}, but each {} takes {}", argument_->name, count_of(value.size(), "value"), type.name, numbers);
    }
    for (std::size_t next = 0; next < value.size();) assign_in_order(element(next / numbers), value, next);
  } else {
    for (std::size_t i = 0; i < value.size(); ++i) assign(element(i), value[i]);
  }
}

void ValueBuilder::assign(const Place& place, const Json& value) {
  const TypeInfo& type = *place.type;
  // An array may be given fewer elements than it has room for, as in C.
  const bool may_be_short = type.kind == Kind::array;
  if (value.is_object()) {
    for (const auto& [name, item] : value.items()) assign(field(place, name), item);
  } else if (type.kind == Kind::structure && is_lone_zero(value)) {
    clear(place);
  } else if (!value.is_array()) {
    assign(place, Json::array({value}));
  } else if (is_flat_list(value)) {
    const std::size_t numbers = count_numbers(type);
    if (value.size() > numbers || (value.size() < numbers && !may_be_short)) {
      refuse("{} got {}, but {} takes {}", place.name, count_of(value.size(), "value"), type.name, numbers);
    }
    clear(place);
    std::size_t next = 0;
    assign_in_order(place, value, next);
  } else {
    const std::size_t members = count_members(type);
    if (value.size() > members || (value.size() < members && !may_be_short)) {
      refuse("{} got a nested list of {}, but {} has {}", place.name, value.size(), type.name,
             count_of(members, "member"));
    }
    for (std::size_t i = 0; i < members; ++i) {
      i < value.size() ? assign(member(place, i), value[i]) : clear(member(place, i));
    }
  }
}

void ValueBuilder::assign_in_order(const Place& place, const Json& numbers, std::size_t& next) {
  if (place.type->kind == Kind::scalar) assign_number(place, numbers[next++]);
  for (std::size_t i = 0; i < count_members(*place.type) && next < numbers.size(); ++i) {
    assign_in_order(member(place, i), numbers, next);
  }
}

void ValueBuilder::assign_number(const Place& place, const Json& value) {
  clear(place);
  const Number number = parse_number(value.is_string() ? value.get<std::string>() : value.dump(), place.name);
  store_number(number, place.type->dtype, &bytes_.at(place.offset), place.name);
}

void ValueBuilder::clear(const Place& place) {
  for (std::size_t i = place.offset; i < place.offset + place.type->size; ++i) {
    bytes_.at(i) = std::byte{0};
    assigned_.at(i) = true;
  }
}

void ValueBuilder::find_unset(const Place& place, std::vector<std::string>& names) const {
  if (count_numbers(*place.type) == 0) return;
  const auto first = assigned_.begin() + static_cast<std::ptrdiff_t>(place.offset);
  const auto count = static_cast<std::size_t>(std::count(first, first + std::ptrdiff_t(place.type->size), true));
  if (count == 0) {
    names.push_back(place.name);
  } else if (count != place.type->size) {
    for (std::size_t i = 0; i < count_members(*place.type); ++i) find_unset(member(place, i), names);
  }
}

std::vector<std::byte> ValueBuilder::finish(fmt::format_string<const std::string&> clearing) && {
  std::vector<std::string> unset;
  for (std::size_t i = 0; i * argument_->type.size < bytes_.size(); ++i) find_unset(element(i), unset);
  if (unset.empty()) return std::move(bytes_);
  if (unset.size() > kMaxUnsetShown) {
    unset.at(kMaxUnsetShown) = fmt::format("and {} more", unset.size() - kMaxUnsetShown);
    unset.resize(kMaxUnsetShown + 1);
  }
  const std::string hint = "; to leave fields at zero, start with " + fmt::format(clearing, argument_->name);
  refuse("no value for {}{}", fmt::join(unset, ", "), argument_->type.kind == Kind::structure ? hint : "");
}

Json load_value(DType dtype, const std::byte* bytes) {
  const Number number = load_number(dtype, bytes);
  const double* real = std::get_if<double>(&number);
  if (real != nullptr && !std::isfinite(*real)) return fmt::to_string(*real);
  return std::visit([](auto value) { return Json(value); }, number);
}

Json load_value(const TypeInfo& type, const std::byte* bytes) {
  if (type.kind == Kind::scalar) return load_value(type.dtype, bytes);
  Json value;
  if (type.kind == Kind::structure) {
    for (const TypeInfo& field : type.members) value[field.field] = load_value(field, bytes + field.offset);
  } else if (type.kind != Kind::opaque) {
    const TypeInfo& member = is_sequence(type) ? type.members.at(0) : scalar_type(type.dtype);
    for (std::size_t i = 0; i < type.count; ++i) value.push_back(load_value(member, bytes + (i * member.size)));
  }
  return value;
}

}  // namespace metalloid
