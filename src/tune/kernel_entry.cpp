#include "tune/kernel_entry.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace metalloid::tune {
namespace {

constexpr std::size_t kMaxDefinitions = 64;

void require_name(const std::string& name, const Entry& entry) {
  if (!is_identifier(name)) entry.refuse("a name is made of letters, digits and underscores");
}

/// The position of the entry's text among `choices`.
std::size_t choose(const Entry& entry, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, entry.text());
  if (found == choices.end()) entry.refuse("expected one of {}, but got {}", Json(choices).dump(), entry.json().dump());
  return static_cast<std::size_t>(found - choices.begin());
}

Size3 read_size(const Entry& entry, Scope& scope) {
  std::vector<std::uint32_t> extents;
  for (const Entry& item : entry.one_or_more())
    extents.push_back(static_cast<std::uint32_t>(scope.integer(item, 1, UINT32_MAX)));
  if (extents.empty() || extents.size() > 3) entry.refuse("expected one to three extents, but got {}", extents.size());
  extents.resize(3, 1);
  return {extents[0], extents[1], extents[2]};
}

ConstantValue read_constant(const Entry& entry, Scope& scope) {
  std::vector<ConstantValue::Number> components;
  for (const Entry& item : entry.one_or_more()) {
    const Value value = scope.value(item);
    if (const auto* whole = std::get_if<std::int64_t>(&value)) {
      components.emplace_back(*whole);
    } else {
      components.emplace_back(item.placing([&] { return to_real(value); }));
    }
  }
  return ConstantValue(components);
}

/// The same objects and lists, with each expression's value in its place.
Json read_values(const Entry& entry, Scope& scope) {
  if (entry.json().is_object()) {
    Json object = Json::object();
    for (const auto& [name, member] : entry.members()) object[name] = read_values(member, scope);
    return object;
  }
  if (entry.json().is_array()) {
    Json list = Json::array();
    for (const Entry& item : entry.items()) list.push_back(read_values(item, scope));
    return list;
  }
  return to_text(scope.value(entry));
}

}  // namespace

Scope::Definitions read_definitions(const Entry& entry) {
  const std::optional<Entry> let = entry.find("let");
  if (!let) return {};
  Scope::Definitions definitions = let->members();
  if (definitions.size() > kMaxDefinitions) let->refuse("there may be at most {} definitions", kMaxDefinitions);
  for (const auto& [name, definition] : definitions) require_name(name, definition);
  return definitions;
}

const std::vector<std::string>& KernelEntry::keys() {
  static const std::vector<std::string> kKeys = {
      "source", "code",   "include", "math",        "dialect",     "tf32",
      "kernel", "search", "let",     "constraints", "defines",     "constants",
      "bind",   "values", "groups",  "grid",        "threadgroup", "threadgroup_memory"};
  return kKeys;
}

KernelEntry::KernelEntry(Entry own, Entry root, const std::filesystem::path& folder)
    : own_(std::move(own)), root_(std::move(root)) {
  const std::optional<Entry> kernel = find("kernel");
  if (!kernel) own_.refuse("\"kernel\" is missing");
  const std::optional<Entry> name = own_.find("name");
  name_ = name ? name->text() : kernel->text().substr(0, kernel->text().find_first_of("<{"));
  if (name_.empty()) name_ = "kernel";

  const auto [key, source] = either("source", "code");
  source_ = key == "code" ? Source{source.text(), folder / "code.metal"} : Source{"", folder / source.text()};
  if (source_.text.empty() && !std::filesystem::is_regular_file(source_.path)) {
    source.refuse("there is no file {}", source_.path.string());
  }
  if (const auto folders = find("include")) {
    for (const Entry& each : folders->one_or_more()) options_.include_dirs.push_back(folder / each.text());
  }
  if (const auto math = find("math")) options_.math = static_cast<MathMode>(choose(*math, {"safe", "relaxed", "fast"}));
  if (const auto dialect = find("dialect"))
    options_.dialect = static_cast<Dialect>(choose(*dialect, {"portable", "native"}));
  if (const auto tf32 = find("tf32")) options_.tf32 = tf32->flag();

  definitions_ = read_definitions(own_.find("let") ? own_ : root_);
  if (const auto constraints = find("constraints")) constraints_ = constraints->one_or_more();
  const std::optional<Entry> search = find("search");
  for (const auto& [parameter, list] : search ? search->members() : Scope::Definitions()) {
    require_name(parameter, list);
    std::set<Value> seen;
    std::vector<Value> values;
    for (const Entry& item : list.one_or_more()) {
      if (seen.insert(item.value()).second) values.push_back(item.value());
    }
    if (values.empty()) list.refuse("there must be a value to try");
    parameters_.push_back({parameter, std::move(values)});
  }
}

std::optional<Entry> KernelEntry::find(std::string_view key) const {
  std::optional<Entry> found = own_.find(key);
  return found ? found : root_.find(key);
}

std::pair<std::string_view, Entry> KernelEntry::either(std::string_view first, std::string_view second) const {
  for (const Entry* level : {&own_, &root_}) {
    const std::optional<Entry> one = level->find(first);
    const std::optional<Entry> other = level->find(second);
    if (one && other) level->refuse(R"(give "{}" or "{}", but not both)", first, second);
    if (one || other) return {one ? first : second, one ? *one : *other};
  }
  own_.refuse(R"("{}" or "{}" is missing)", first, second);
}

std::vector<std::pair<std::string, Entry>> KernelEntry::assignments(std::string_view key) const {
  const std::optional<Entry> entry = find(key);
  if (!entry) return {};
  if (!entry->json().is_array()) return entry->members();
  std::vector<std::pair<std::string, Entry>> pairs;
  for (const Entry& item : entry->items()) pairs.emplace_back(item.text(), item);
  return pairs;
}

double KernelEntry::points() const {
  double count = 1;
  for (const Parameter& parameter : parameters_) count *= static_cast<double>(parameter.values.size());
  return count;
}

TuneValues KernelEntry::values_at(const std::vector<int>& position, TuneValues more) const {
  for (std::size_t i = 0; i < parameters_.size(); ++i) more[parameters_[i].name] = parameters_[i].values[position[i]];
  return more;
}

std::string KernelEntry::broken_constraint(Scope& scope) const {
  for (const Entry& constraint : constraints_) {
    if (scope.real(constraint) == 0) return kConstrained + to_text(constraint.value());
  }
  return "";
}

KernelCall KernelEntry::call(Scope& scope) const {
  KernelCall call = {
      .place = own_.place(), .source = source_, .kernel = scope.text(*find("kernel")), .options = options_};
  for (const auto& [name, entry] : assignments("defines")) {
    require_name(name, entry);
    call.options.defines[name] = to_text(scope.value(entry));
  }
  for (const auto& [name, entry] : assignments("constants")) call.constants.emplace(name, read_constant(entry, scope));
  for (const auto& [name, entry] : assignments("bind")) call.bound.emplace(name, entry.text());
  for (const auto& [name, entry] : assignments("threadgroup_memory")) {
    call.threadgroup_memory.emplace(name, scope.integer(entry, 0, INT32_MAX));
  }
  Json values = Json::object();
  for (const auto& [name, entry] : assignments("values")) values[name] = read_values(entry, scope);
  call.values = std::make_shared<Json>(std::move(values));

  const auto [key, extent] = either("groups", "grid");
  call.counts_groups = key == "groups";
  call.extent = read_size(extent, scope);
  if (const auto threadgroup = find("threadgroup")) call.threadgroup = read_size(*threadgroup, scope);
  if (call.counts_groups && !call.threadgroup) own_.refuse(R"("groups" needs "threadgroup", the size of each group)");
  return call;
}

KernelCall KernelEntry::first_call(const Case& shape, const TuneValues& facts) const {
  Scope scope(shape, values_at(std::vector<int>(parameters_.size()), facts), definitions_);
  return call(scope);
}

void KernelEntry::add_candidates(const TuneValues& facts, std::set<std::string>& used, Problem& problem) const {
  std::vector<int> position(parameters_.size());
  Scope trial(problem.shape, values_at(position, facts), definitions_, &used);
  trial.only_check();
  for (const Entry& constraint : constraints_) trial.real(constraint);
  call(trial);
  for (const auto& [argument, entry] : assignments("bind")) {
    if (std::ranges::count(problem.arrays, entry.text(), &Array::name) == 0) {
      entry.refuse("there is no input or output '{}'", entry.text());
    }
  }
  if (source_.text.empty()) problem.sources.emplace(source_.path, options_);

  const bool is_enabled = own_.flag("enabled").value_or(true);
  const auto context = std::make_shared<std::pair<Case, TuneValues>>(problem.shape, facts);
  for (auto left = static_cast<std::size_t>(points()); left > 0; --left) {
    Candidate candidate = {.name = name_, .group = name_, .parameters = values_at(position, {}), .position = position};
    for (const Parameter& each : parameters_)
      candidate.name += " " + each.name + "=" + to_text(candidate.parameters[each.name]);
    Scope scope(problem.shape, values_at(position, facts), definitions_);
    candidate.skipped = broken_constraint(scope);
    if (candidate.skipped.empty() && !is_enabled) candidate.skipped = kDisabled;
    candidate.call = [this, context, position] {
      Scope own(context->first, values_at(position, context->second), definitions_);
      return call(own);
    };
    problem.candidates.push_back(std::move(candidate));
    for (std::size_t i = position.size(); i-- > 0;) {
      if (++position[i] < std::ssize(parameters_[i].values)) break;
      position[i] = 0;
    }
  }
}

}  // namespace metalloid::tune
