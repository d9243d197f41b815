// What a manifest means for one shape: the arrays, the right answer, and the candidates that should give it.
#pragma once

#include "harness/values.h"
#include "tune/shapes.h"

#include <metalloid/op.hpp>
#include <metalloid/source.hpp>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

namespace metalloid::tune {

inline bool is_real(DType dtype) { return to_string(dtype).find("float") != std::string_view::npos; }

/// An input, an output, or both.
struct Array {
  std::string name;
  Layout layout;
  bool is_input = false;
  bool is_output = false;
  /// An input's elements come from this file, or else are drawn from `low` to `high`.
  std::filesystem::path file = {};
  double low = -1;
  double high = 1;

  std::size_t size() const {
    std::size_t count = 1;
    for (const std::int64_t extent : layout.shape) count *= static_cast<std::size_t>(extent);
    return count;
  }
  std::size_t bytes() const { return size() * size_of(layout.dtype); }
};

struct KernelCall {
  /// The manifest's entry, for messages.
  std::string place;
  /// If its text is empty, the file is read.
  Source source;
  /// One that ends in `>` is a template's instance.
  std::string kernel;
  CompileOptions options = {};
  Constants constants = {};
  // An argument is known by its name or by its index.
  /// Arrays' names, where they are not their arguments'.
  std::map<std::string, std::string> bound = {};
  /// An object of what `ValueBuilder` takes. A key may go on to a part of its argument, as in "p.rows".
  std::shared_ptr<const Json> values = {};
  std::map<std::string, std::size_t> threadgroup_memory = {};
  /// Threadgroups, or else threads.
  Size3 extent = {};
  bool counts_groups = true;
  std::optional<Size3> threadgroup = {};
  /// Says why a kernel's signature is not one that the manifest's kind can call. Empty if it is.
  std::function<std::string(const KernelInfo&)> objection = {};
};

struct OpCall {
  /// An array, a number or nothing.
  struct Argument {
    std::string array = {};
    /// The last two axes are swapped.
    bool transposed = false;
    std::optional<Scalar> number = {};
  };

  std::string place;
  std::string op;
  std::vector<Argument> arguments;
  Attributes attributes = {};
  OpOptions options = {};
  /// What later calls of a reference know its first output by.
  std::string result = {};

  std::vector<OpInputLayout> layouts(const std::vector<Array>& arrays) const;
};

using Call = std::variant<KernelCall, OpCall>;

struct Candidate {
  std::string name;
  /// Its back end, its entry of "variants", or the variant of an op.
  std::string group;
  TuneValues parameters = {};
  /// Why it does not run.
  std::string skipped = {};
  /// Where it lies in its group's search space.
  std::vector<int> position = {};
  /// What an op runs now. A search under a budget starts from it, and so cannot end with a slower one.
  bool is_incumbent = false;
  /// Throws ArgumentError if its expressions fail.
  std::function<Call()> call = {};
};

/// One of these is given.
struct Reference {
  std::string place;
  /// The last gives the outputs.
  std::vector<OpCall> ops = {};
  std::optional<KernelCall> kernel = {};
  /// One for each output.
  std::vector<std::filesystem::path> files = {};

  /// The kernel's, whose outputs may be of wider types.
  std::vector<Array> kernel_arrays = {};
  /// The ops run their plainest variants, as they are the ones being tuned.
  bool plainest = false;
};

/// What is not given follows from each output's type and magnitude.
struct Tolerance {
  std::optional<double> relative;
  std::optional<double> absolute;
};

struct Problem {
  Case shape;
  std::vector<Array> arrays = {};
  Reference reference = {};
  Tolerance tolerance = {};
  std::optional<double> flops = {};
  /// By default, each input read once and each output written once.
  std::optional<double> bytes = {};
  std::vector<Candidate> candidates = {};
  /// The sources of the candidates, whose changes make an interrupted sweep start again.
  std::map<std::filesystem::path, CompileOptions> sources = {};

  /// The winner is stored under the op and its key, or else under the manifest's name and these sizes.
  std::string op = {};
  std::string op_key = {};
  TuneValues sizes = {};
};

/// A candidate's group and name.
using Losers = std::set<std::pair<std::string, std::string>>;

/// Neither making one nor `shapes` opens a device. It must outlive its problems.
class Manifest {
 public:
  virtual ~Manifest() = default;

  virtual std::string name() const = 0;
  /// Whether a candidate needs its group to be told from the others.
  virtual bool has_backends() const = 0;
  virtual std::vector<std::string> groups() const = 0;
  /// Those that it lists itself.
  virtual Cases shapes() const = 0;
  virtual Problem problem(const Case& shape, const Device& device) const = 0;
  /// The text that it was read from, changed as little as can be.
  virtual std::string disable(std::string text, const Losers& losers) const = 0;
};

/// Of either kind. `file` is for messages, and `folder` is where its paths start.
std::unique_ptr<Manifest> parse_manifest(std::string_view text, const std::filesystem::path& file,
                                         const std::filesystem::path& folder);

/// One that lists matmul kernels by back end.
std::unique_ptr<Manifest> probe_manifest(Json root, const std::filesystem::path& file,
                                         const std::filesystem::path& folder);

/// Adds the op's outputs, and a candidate for each of its variants with each combination of settings.
void add_op_candidates(const OpCall& call, const Device& device, Problem& problem);

}  // namespace metalloid::tune
