#pragma once

#include "tune/entry.h"
#include "tune/problem.h"

namespace metalloid::tune {

inline constexpr const char* kDisabled = "it is disabled in the manifest";
/// Starts the reason of a candidate that its constraints rule out.
inline constexpr const char* kConstrained = "it does not meet the constraint ";

/// The entry's own "let".
Scope::Definitions read_definitions(const Entry& entry);

/// A kernel of Metalloid's own manifest, with its launch and its search space. What its entry leaves out comes from the
/// manifest's top level.
class KernelEntry {
 public:
  static const std::vector<std::string>& keys();

  KernelEntry(Entry own, Entry root, const std::filesystem::path& folder);

  const std::string& name() const { return name_; }
  /// The size of the search space, before constraints.
  double points() const;

  /// `facts` describe the device. `used` collects the shape's sizes that matter. This object must outlive the problem.
  void add_candidates(const TuneValues& facts, std::set<std::string>& used, Problem& problem) const;
  /// With each parameter at its first value.
  KernelCall first_call(const Case& shape, const TuneValues& facts) const;

 private:
  struct Parameter {
    std::string name;
    std::vector<Value> values;
  };

  std::optional<Entry> find(std::string_view key) const;
  /// Whichever of two alternative keys is given.
  std::pair<std::string_view, Entry> either(std::string_view first, std::string_view second) const;
  /// An object's members, or each name of a list as its own expression.
  std::vector<std::pair<std::string, Entry>> assignments(std::string_view key) const;
  TuneValues values_at(const std::vector<int>& position, TuneValues more) const;
  std::string broken_constraint(Scope& scope) const;
  KernelCall call(Scope& scope) const;

  Entry own_;
  Entry root_;
  std::string name_;
  std::vector<Parameter> parameters_;
  Scope::Definitions definitions_;
  std::vector<Entry> constraints_;
  Source source_;
  CompileOptions options_;
};

}  // namespace metalloid::tune
