// A model's config.pbtxt, as far as it concerns the backend.
#pragma once

#include "support.h"

#include <filesystem>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <span>

namespace metalloid::triton {

struct ElementType {
  /// As config.pbtxt spells it.
  std::string_view name;
  api::DataType server;
  /// None for text.
  metalloid_dtype dtype;
};

/// An input or an output of a model.
struct Port {
  std::string name;
  ElementType type;
  /// With the batch's axis, if the model has one. -1 is any extent.
  Shape dims;
  bool optional = false;

  bool admits(const Shape& shape) const;
  /// Of a shape that `Config::check_size` has passed.
  std::size_t bytes(const Shape& shape) const;
};

/// The position of the port of that name.
std::optional<std::size_t> find_port(std::span<const Port> ports, std::string_view name);

/// The `parameters` of a configuration. It notes which are read, so that a misspelt one can be refused.
class Parameters {
 public:
  void add(const std::string& key, std::string value) { values_[key] = std::move(value); }
  bool has(const std::string& key) const { return values_.contains(key); }

  std::optional<std::string> text(const std::string& key);
  std::int64_t integer(const std::string& key, std::int64_t fallback, std::int64_t least,
                       std::int64_t most = INT64_MAX);
  /// The position of the value among `words`, of which the first is the default.
  std::size_t choice(const std::string& key, std::initializer_list<std::string_view> words);
  /// Those whose keys start with `prefix`, without it.
  std::map<std::string, std::string> with_prefix(std::string_view prefix);

  void refuse_unread(std::string_view subject) const;

 private:
  std::map<std::string, std::string> values_;
  std::set<std::string> read_;
};

/// A parameter's text as a value of the C API: a number, a boolean or a list of numbers in JSON, or else text.
class Value {
 public:
  Value(std::string name, const std::string& text);

  /// It points into this object.
  metalloid_value get() const;

 private:
  metalloid_value value_{};
  std::string name_;
  std::string text_;
  std::vector<std::int64_t> integers_;
  std::vector<double> reals_;
};

/// From NumPy's name for it.
metalloid_dtype parse_dtype(const std::string& name);
/// The comma-separated parts of a parameter, without the spaces around them.
std::vector<std::string> split_list(std::string_view text);

struct Config {
  enum class Kind { kernel, op, decoder };

  /// Fills in a decoder's ports, and tells the server of them.
  explicit Config(api::Model* model);

  /// The bytes that an array counts for against `max_bytes`. An extent of 0 counts as 1, which bounds every extent.
  std::uint64_t check_size(std::string_view name, const Shape& shape, metalloid_dtype dtype) const;

  Kind kind = Kind::kernel;
  /// That of the model's version.
  std::filesystem::path folder;
  /// The kernel's source, or the decoder's folder.
  std::filesystem::path artifact;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::int64_t max_batch_size = 0;
  bool decoupled = false;
  std::uint64_t max_bytes = 0;
  Parameters parameters;
};

}  // namespace metalloid::triton
