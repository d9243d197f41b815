// Reads the tuning database. The package's `_tune` module runs sweeps through the command line.

#include "streams.h"

#include <metalloid/tune.hpp>

namespace metalloid::python {
namespace {

nb::object find(nb::handle name, const nb::dict& sizes, nb::handle device) {
  const Name argument = "shape";
  TuneValues shape;
  for (const auto [key, value] : sizes) {
    const std::string size = to_str(key, "each key of shape");
    if (nb::isinstance<nb::str>(value)) {
      shape.emplace(size, to_str(value, argument.field(size)));
    } else if (nb::isinstance<nb::float_>(value)) {
      shape.emplace(size, nb::cast<double>(value));
    } else {
      shape.emplace(size, to_integer(value, argument.field(size)));
    }
  }
  const std::optional<TunedKernel> winner = find_tuned(to_device(device, "device"), to_str(name, "name"), shape);
  if (!winner) return nb::none();
  nb::dict parameters;
  for (const auto& [key, value] : winner->parameters) {
    if (const auto* text = std::get_if<std::string>(&value)) parameters[to_text(key)] = to_text(*text);
    if (const auto* real = std::get_if<double>(&value)) parameters[to_text(key)] = *real;
    if (const auto* whole = std::get_if<std::int64_t>(&value)) parameters[to_text(key)] = *whole;
  }
  return nb::make_tuple(to_text(winner->variant), parameters, winner->time_us);
}

}  // namespace

void bind_tuning(nb::module_& module) { module.def("find_tuned", &find); }

}  // namespace metalloid::python
