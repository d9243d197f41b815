// Metalloid's own manifest, version 1, as docs/tuning.md describes it.
#include "core/near_names.h"
#include "harness/numbers.h"
#include "harness/text.h"
#include "tensor/npy.h"
#include "tune/entry.h"
#include "tune/json_edit.h"
#include "tune/kernel_entry.h"
#include "tune/problem.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace metalloid::tune {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;
constexpr std::size_t kMaxCandidates = 100'000;
constexpr double kMaxArrayBytes = 0x1p48;
/// Random integers are drawn from 0 to this, unless a range is given.
constexpr double kDefaultLargestInteger = 100;

std::vector<std::string> with(std::vector<std::string> keys, std::initializer_list<std::string> more) {
  keys.insert(keys.end(), more);
  return keys;
}

/// "half[n, k]".
Layout read_layout(const Entry& entry, Scope& scope) {
  const std::string filled = scope.text(entry);
  const std::string_view text = trim(filled);
  const std::size_t open = text.find('[');
  const std::optional<DType> dtype = parse_dtype(trim(text.substr(0, open)));
  if (!dtype || open == std::string_view::npos || !text.ends_with(']')) {
    entry.refuse("expected a type and extents such as \"half[n, k]\", but got \"{}\"", text);
  }
  Layout layout = {{}, *dtype};
  auto bytes = static_cast<double>(size_of(*dtype));
  const bool is_scalar = trim(text.substr(open + 1)) == "]";
  for (std::size_t start = open + 1, at = start, depth = 0; at < text.size() && !is_scalar; ++at) {
    depth += text[at] == '(' ? 1 : 0;
    depth -= text[at] == ')' ? 1 : 0;
    if (at + 1 < text.size() && (text[at] != ',' || depth != 0)) continue;
    const std::string_view extent = trim(text.substr(start, at - start));
    const Value value = scope.evaluate(entry, extent);
    const auto* whole = std::get_if<std::int64_t>(&value);
    if (whole == nullptr || *whole < 1)
      entry.refuse("expected a positive whole number for {}, but got '{}'", extent, to_text(value));
    layout.shape.push_back(*whole);
    bytes *= static_cast<double>(*whole);
    start = at + 1;
  }
  if (bytes > kMaxArrayBytes) entry.refuse("no memory could hold {:.3g} bytes", bytes);
  return layout;
}

fs::path read_path(const Entry& entry, Scope& scope, const fs::path& folder) {
  fs::path path = folder / scope.text(entry);
  if (!fs::is_regular_file(path)) entry.refuse("there is no file {}", path.string());
  return path;
}

Array read_input(const std::string& name, const Entry& entry, Scope& scope, const fs::path& folder) {
  const bool is_plain = !entry.json().is_object();
  if (!is_plain) entry.allow_only(entry.find("file") ? with({}, {"file"}) : with({}, {"array", "range", "file"}));
  Array array = {.name = name, .layout = {}, .is_input = true};
  if (const auto file = is_plain ? std::nullopt : entry.find("file")) {
    array.file = read_path(*file, scope, folder);
    const npy::Array contents = npy::read(array.file);
    if (!contents.type.dtype || contents.data.empty()) file->refuse("{} holds no plain numbers", array.file.string());
    array.layout = {{contents.shape.begin(), contents.shape.end()}, *contents.type.dtype};
    return array;
  }
  array.layout = read_layout(is_plain ? entry : entry.at("array"), scope);
  if (!is_real(array.layout.dtype)) {
    array.low = 0;
    array.high = array.layout.dtype == DType::boolean ? 1 : kDefaultLargestInteger;
  }
  if (const auto range = is_plain ? std::nullopt : entry.find("range")) {
    const std::vector<Entry> ends = range->items();
    if (ends.size() != 2) range->refuse("expected the lowest and the highest value");
    array.low = scope.real(ends[0]);
    array.high = scope.real(ends[1]);
    if (!(array.low <= array.high && array.low >= -0x1p53 && array.high <= 0x1p53)) {
      range->refuse("{} to {} is not a usable range", array.low, array.high);
    }
  }
  return array;
}

/// An output that is also an input starts with that input's elements.
void add_outputs(const Entry& outputs, Scope& scope, std::vector<Array>& arrays) {
  for (const auto& [name, entry] : outputs.members()) {
    const Layout layout = read_layout(entry, scope);
    const auto same = std::ranges::find(arrays, name, &Array::name);
    if (same == arrays.end()) {
      arrays.push_back({.name = name, .layout = layout, .is_output = true});
      continue;
    }
    if (same->layout.dtype != layout.dtype || same->layout.shape != layout.shape) {
      entry.refuse("it is an input too, of another type or shape");
    }
    // The outputs keep the manifest's order, in which a reference gives them.
    same->is_output = true;
    std::rotate(same, same + 1, arrays.end());
  }
  if (outputs.members().empty()) outputs.refuse("there must be an output");
}

Attribute read_attribute(const std::string& name, const Entry& entry, Scope& scope) {
  if (entry.json().is_boolean()) return entry.flag();
  if (entry.json().is_array()) {
    std::vector<std::int64_t> list;
    for (const Entry& item : entry.items()) list.push_back(scope.integer(item, INT64_MIN, INT64_MAX));
    return list;
  }
  const Value value = entry.json().is_string() ? scope.fill(entry) : entry.value();
  if (const auto dtype = parse_dtype(to_text(value)); dtype && name == "dtype") return *dtype;
  return std::visit([](const auto& held) { return Attribute(held); }, value);
}

/// Its arguments are `inputs`, unless it lists others of `known`.
OpCall read_op_call(const Entry& entry, Scope& scope, const std::vector<std::string>& inputs,
                    const std::vector<std::string>& known) {
  OpCall call = {.place = entry.place(), .op = scope.text(entry.at("op")), .arguments = {}};
  entry.at("op").placing([&] { return Op::find(call.op); });
  if (const auto attributes = entry.find("attributes")) {
    for (const auto& [name, value] : attributes->members())
      call.attributes.emplace(name, read_attribute(name, value, scope));
  }
  const std::optional<Entry> arguments = entry.find("arguments");
  if (!arguments) {
    for (const std::string& name : inputs) call.arguments.push_back({name});
    return call;
  }
  for (const Entry& item : arguments->items()) {
    OpCall::Argument& argument = call.arguments.emplace_back();
    if (item.json().is_null()) continue;
    const Value value = item.json().is_string() ? scope.fill(item) : item.value();
    if (const auto* text = std::get_if<std::string>(&value)) {
      argument.transposed = text->ends_with(".T");
      argument.array = text->substr(0, text->size() - (argument.transposed ? 2 : 0));
      if (std::ranges::count(known, argument.array) == 0) {
        item.refuse("there is no input '{}'; {}", argument.array, suggest_names(argument.array, known));
      }
    } else {
      argument.number = std::holds_alternative<double>(value) ? Scalar(to_real(value)) : Scalar(to_integer(value));
    }
  }
  return call;
}

Tolerance read_tolerance(const Entry& entry, Scope& scope) {
  const auto bound = [&](const std::optional<Entry>& given) -> std::optional<double> {
    if (!given) return std::nullopt;
    const double value = scope.real(*given);
    if (!(value >= 0)) given->refuse("a tolerance cannot be {}", value);
    return value;
  };
  if (!entry.json().is_object()) return {bound(entry), std::nullopt};
  entry.allow_only({"relative", "absolute"});
  Tolerance tolerance = {bound(entry.find("relative")), bound(entry.find("absolute"))};
  if (tolerance.absolute && !tolerance.relative) tolerance.relative = 0;
  return tolerance;
}

std::vector<std::string> input_names(const std::vector<Array>& arrays) {
  std::vector<std::string> names;
  for (const Array& array : arrays) {
    if (array.is_input) names.push_back(array.name);
  }
  return names;
}

class OwnManifest final : public Manifest {
 public:
  OwnManifest(Json json, const fs::path& file, fs::path folder)
      : json_(std::move(json)), root_(json_, file.string()), name_(file.stem().string()), folder_(std::move(folder)) {
    if (const Entry version = root_.at("version"); version.json() != kVersion) {
      version.refuse("this Metalloid reads version {}, and not {}", kVersion, version.json().dump());
    }
    const std::initializer_list<std::string> common = {"version",   "name",  "comment", "inputs", "reference",
                                                       "tolerance", "flops", "bytes",   "shapes", "disabled"};
    if (root_.find("op")) {
      root_.allow_only(with({"op", "arguments", "attributes", "half_precision", "let"}, common));
    } else {
      root_.allow_only(with(with(KernelEntry::keys(), {"outputs", "variants", "op"}), common));
      read_variants();
    }
    if (const auto name = root_.find("name")) name_ = name->text();
    if (const auto disabled = root_.find("disabled")) {
      for (const Entry& name : disabled->items()) disabled_.insert(name.text());
    }
    definitions_ = read_definitions(root_);
  }

  std::string name() const override { return name_; }
  bool has_backends() const override { return false; }

  std::vector<std::string> groups() const override {
    std::vector<std::string> names;
    names.reserve(variants_.size());
    for (const KernelEntry& variant : variants_) names.push_back(variant.name());
    if (const auto op = root_.find("op")) names = op->placing([&] { return Op::find(op->text()).variants(); });
    return names;
  }

  Cases shapes() const override {
    Cases cases;
    const std::optional<Entry> list = root_.find("shapes");
    for (const Entry& entry : list ? list->items() : std::vector<Entry>()) {
      Case shape = {{}, entry.place()};
      for (const auto& [name, size] : entry.members()) shape.sizes.emplace_back(name, size.value());
      cases.add(std::move(shape));
    }
    return cases;
  }

  Problem problem(const Case& shape, const Device& device) const override {
    try {
      return read_problem(shape, device);
    } catch (const PlacedError& error) {
      if (std::string_view(error.what()).find(shape.place) != std::string_view::npos) throw;
      refuse("{} (for the shape at {})", error.what(), shape.place);
    }
  }

  std::string disable(std::string text, const Losers& losers) const override {
    const std::size_t root = text.find('{');
    std::vector<std::string> names;
    for (const auto& loser : losers) names.push_back(Json(loser.second).dump());
    if (names.empty()) return text;
    if (!root_.find("disabled")) {
      set_member(text, root, "disabled", fmt::format("[{}]", fmt::join(names, ", ")));
      return text;
    }
    const std::vector<JsonPart> parts = parts_of(text, root);
    append_part(text, std::ranges::find(parts, "disabled", &JsonPart::key)->value,
                fmt::to_string(fmt::join(names, ", ")));
    return text;
  }

 private:
  void read_variants() {
    const std::optional<Entry> list = root_.find("variants");
    double count = 0;
    for (const Entry& entry : list ? list->items() : std::vector{root_}) {
      if (list) entry.allow_only(with(KernelEntry::keys(), {"name", "comment", "enabled"}));
      const KernelEntry variant(entry, root_, folder_);
      if (std::ranges::count(variants_, variant.name(), &KernelEntry::name) != 0) {
        entry.refuse("an earlier variant is named '{}' too", variant.name());
      }
      variants_.push_back(variant);
      count += variant.points();
      if (count > kMaxCandidates) entry.refuse("the search space has over {} points", kMaxCandidates);
    }
    if (variants_.empty()) list->refuse("there must be a variant");
  }

  Problem read_problem(const Case& shape, const Device& device) const {
    const TuneValues facts = {{"backend", device.info().backend},
                              {"compute_units", std::int64_t{device.info().compute_units}}};
    std::set<std::string> used;
    Scope scope(shape, facts, definitions_, &used);
    Problem problem = {.shape = shape};
    if (const auto inputs = root_.find("inputs")) {
      for (const auto& [name, entry] : inputs->members())
        problem.arrays.push_back(read_input(name, entry, scope, folder_));
    }
    const std::vector<std::string> inputs = input_names(problem.arrays);
    if (root_.find("op")) {
      OpCall call = read_op_call(root_, scope, inputs, inputs);
      problem.reference = {.place = root_.place(), .ops = {call}, .plainest = true};
      call.options.half_precision = root_.flag("half_precision").value_or(false);
      if (call.options.half_precision) problem.tolerance.relative = kHalfPrecisionTolerance;
      root_.placing([&] { add_op_candidates(call, device, problem); });
    } else {
      add_outputs(root_.at("outputs"), scope, problem.arrays);
      for (const KernelEntry& variant : variants_) variant.add_candidates(facts, used, problem);
    }
    if (root_.find("reference") || problem.op.empty()) {
      problem.reference = read_reference(root_.at("reference"), scope, facts, inputs, problem);
    }
    if (const auto tolerance = root_.find("tolerance")) problem.tolerance = read_tolerance(*tolerance, scope);
    if (const auto flops = root_.find("flops")) problem.flops = scope.real(*flops);
    if (const auto bytes = root_.find("bytes")) problem.bytes = scope.real(*bytes);
    for (const std::string& name : used) problem.sizes.emplace(name, *shape.find(name));
    for (Candidate& candidate : problem.candidates) {
      if (disabled_.contains(candidate.name) || disabled_.contains(candidate.group)) candidate.skipped = kDisabled;
    }
    return problem;
  }

  Reference read_reference(const Entry& entry, Scope& scope, const TuneValues& facts,
                           const std::vector<std::string>& inputs, const Problem& problem) const {
    Reference reference = {.place = entry.place()};
    if (entry.json().is_array() || entry.find("op")) {
      std::vector<std::string> known = inputs;
      for (const Entry& step : entry.one_or_more()) {
        step.allow_only({"op", "arguments", "attributes", "as"});
        reference.ops.push_back(read_op_call(step, scope, inputs, known));
        if (const auto name = step.find("as")) known.push_back(reference.ops.back().result = name->text());
      }
      if (reference.ops.empty()) entry.refuse("there must be an op");
    } else if (const auto files = entry.find("file")) {
      entry.allow_only({"file"});
      for (const Entry& file : files->one_or_more()) reference.files.push_back(read_path(file, scope, folder_));
    } else if (entry.find("kernel")) {
      entry.allow_only(with(KernelEntry::keys(), {"outputs"}));
      reference.kernel = KernelEntry(entry, root_, folder_).first_call(problem.shape, facts);
      reference.kernel_arrays = problem.arrays;
      if (const auto outputs = entry.find("outputs")) {
        std::erase_if(reference.kernel_arrays, [](const Array& array) { return !array.is_input; });
        add_outputs(*outputs, scope, reference.kernel_arrays);
      }
    } else {
      entry.refuse(R"(expected an "op", a "kernel" or a "file")");
    }
    return reference;
  }

  /// For inputs that an op may round to half.
  static constexpr double kHalfPrecisionTolerance = 4e-3;

  Json json_;
  Entry root_;
  std::string name_;
  fs::path folder_;
  std::vector<KernelEntry> variants_;
  std::set<std::string> disabled_;
  Scope::Definitions definitions_;
};

}  // namespace

std::unique_ptr<Manifest> parse_manifest(std::string_view text, const fs::path& file, const fs::path& folder) {
  Json json;
  try {
    json = parse_json(text);
  } catch (const Error& error) {
    refuse("{}: {}", file.string(), error.what());
  }
  if (Entry(json, file.string()).find("version")) return std::make_unique<OwnManifest>(std::move(json), file, folder);
  return probe_manifest(std::move(json), file, folder);
}

}  // namespace metalloid::tune
