// The parts of a manifest. Each knows its place, for messages.
#pragma once

#include "harness/refuse.h"
#include "harness/values.h"
#include "tune/shapes.h"

#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace metalloid::tune {

/// A mistake whose message has its place already.
class PlacedError : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

class Entry {
 public:
  /// `root` must outlive every entry of it.
  Entry(const Json& root, std::string file) : json_(&root), place_(std::move(file)) {}

  const Json& json() const { return *json_; }
  /// "gemv.json: variants[1].groups".
  const std::string& place() const { return place_; }

  template <typename... Arguments>
  [[noreturn]] void refuse(fmt::format_string<Arguments...> message, Arguments&&... arguments) const {
    throw PlacedError(place_ + ": " + fmt::format(message, std::forward<Arguments>(arguments)...));
  }

  /// Calls `action`, and adds this place to any mistake that it finds.
  template <typename Action>
  auto placing(const Action& action) const {
    try {
      return action();
    } catch (const PlacedError&) {
      throw;
    } catch (const ArgumentError& error) {
      refuse("{}", error.what());
    }
  }

  // Each of these refuses a value of another type. A key whose value is null counts as absent.

  std::optional<Entry> find(std::string_view key) const;
  Entry at(std::string_view key) const;
  std::vector<std::pair<std::string, Entry>> members() const;
  std::vector<Entry> items() const;
  /// The items of a list, or else the entry alone.
  std::vector<Entry> one_or_more() const;
  const std::string& text() const;
  bool flag() const;
  std::optional<bool> flag(std::string_view key) const;
  Value value() const;
  void allow_only(const std::vector<std::string>& keys) const;

 private:
  Entry part(const Json& json, std::string_view step) const;
  void expect(bool is_right, std::string_view what) const;

  const Json* json_;
  std::string place_;
  bool is_root_ = true;
};

/// What the names in a manifest's expressions stand for.
class Scope {
 public:
  using Definitions = std::vector<std::pair<std::string, Entry>>;

  /// `used`, if given, collects the names of the shape's sizes that expressions mention.
  Scope(const Case& shape, TuneValues values, const Definitions& definitions, std::set<std::string>* used = nullptr)
      : shape_(&shape), values_(std::move(values)), definitions_(&definitions), used_(used) {}

  /// From now on, expressions are only checked, and each gives 1.
  void only_check() { live_ = false; }

  /// Of a number, or of an expression in a string.
  Value value(const Entry& entry);
  std::int64_t integer(const Entry& entry, std::int64_t least, std::int64_t most);
  double real(const Entry& entry);
  /// Of a part of the entry's text.
  Value evaluate(const Entry& entry, std::string_view expression);
  /// The text with each `{expression}` filled in. If that is all of it, the expression's own value.
  Value fill(const Entry& entry);
  std::string text(const Entry& entry) { return to_text(fill(entry)); }

 private:
  Value look_up(std::string_view name, bool needed);

  const Case* shape_;
  TuneValues values_;
  const Definitions* definitions_;
  std::set<std::string>* used_;
  /// A definition sees only those before it.
  std::size_t visible_ = SIZE_MAX;
  std::set<std::string, std::less<>> checked_;
  bool live_ = true;
};

}  // namespace metalloid::tune
