#include "expression.h"

#include "support.h"
#include "tune/expression.h"

#include <algorithm>

namespace metalloid::triton {

Expression::Expression(std::string parameter, std::string text, std::span<const std::string> names)
    : parameter_(std::move(parameter)), text_(std::move(text)), names_(names.begin(), names.end()) {
  const auto note_name = [&](std::string_view name, bool /*needed*/) {
    const auto found = std::ranges::find(names_, name);
    if (found == names_.end()) {
      fail(fmt::format("'{}' is not known here; the names are {}", name, fmt::join(names_, ", ")));
    }
    used_.push_back(found - names_.begin());
    return tune::Value();
  };
  try {
    tune::evaluate(text_, note_name, false);
  } catch (const ArgumentError& error) {
    fail(error.what());
  }
}

template <typename Convert>
auto Expression::evaluate(std::span<const std::int64_t> values, const Convert& convert) const {
  const auto look_up = [&](std::string_view name, bool /*needed*/) {
    return tune::Value(values[std::ranges::find(names_, name) - names_.begin()]);
  };
  try {
    return convert(tune::evaluate(text_, look_up, true));
  } catch (const ArgumentError& error) {
    fail(error.what());
  }
}

double Expression::real(std::span<const std::int64_t> values) const { return evaluate(values, tune::to_real); }

std::int64_t Expression::integer(std::span<const std::int64_t> values, std::int64_t least, std::int64_t most) const {
  const std::int64_t whole = evaluate(values, tune::to_integer);
  if (whole < least || whole > most) fail(fmt::format("expected {} to {}, but got {}", least, most, whole));
  return whole;
}

void Expression::fail(const std::string& reason) const {
  refuse("in '{}' of the parameter '{}': {}", text_, parameter_, reason);
}

}  // namespace metalloid::triton
