// One pass of a reduction, over the middle axis of [outer, length, inner]. kernels/reduce/reducers.h is the other side.
#pragma once

#include "ops/support/builtin_launch.h"
#include "ops/support/checks.h"
#include "ops/support/sizes.h"

namespace metalloid::ops::reduce {

/// A thread adds at most this many batches one after another, which bounds the error of a sum of any length.
inline constexpr std::int64_t kMaxSteps = 64;

// In the order of the kernels' macros.
enum class Map : std::uint8_t { none, abs, square, nonzero, power };
enum class Fold : std::uint8_t { sum, product, max, min, argmax, argmin, moments };
enum class Finish : std::uint8_t { none, divide, sqrt, divide_sqrt, root, index, value_and_index };

struct Reducer {
  Map map = Map::none;
  Fold fold = Fold::sum;
  Finish finish = Finish::none;
  /// The type that is computed in.
  DType value = DType::float32;
  /// The type of an index in a state.
  DType position = DType::int32;
  /// The divisor, or the order of a norm.
  double parameter = 0;

  bool tracks_index() const { return fold == Fold::argmax || fold == Fold::argmin; }
  std::int64_t state_bytes() const;
};

/// Float for the narrow floats, and a type that wraps round for the integers.
DType sum_type(DType dtype);

/// The innermost stride is 1.
struct Walk {
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
  std::int64_t outer_stride = 0;
  std::int64_t step = 1;
  /// What one step adds to an index.
  std::int64_t weight = 0;

  static Walk dense(std::int64_t outer, std::int64_t length, std::int64_t inner);
  bool is_dense() const;
};

/// As `Pass` in kernels/reduce/lanes.h.
struct PassArgument {
  Walk walk;
  std::int64_t span = 0;
  Divisor splits;
};

enum class Method : std::uint8_t { slabs, rows, columns };
inline constexpr std::array kMethods = {Method::slabs, Method::rows, Method::columns};

std::string name_of(Method method);
/// `bytes` are those of one element.
bool supports(Method method, const Walk& walk, std::int64_t bytes);
bool suits(Method method, const OpProblem& problem, const Walk& walk, std::int64_t bytes);
Method method_by_rule(const OpProblem& problem, const Walk& walk, std::int64_t bytes);

/// The settings of a plan belong to its main launch. The others take what their rules suggest.
struct Chooser {
  Planner& planner;
  bool is_main = false;

  std::int64_t operator()(std::string_view name, std::int64_t suggested, std::vector<std::int64_t> choices) const;
  /// Any power of two from `least` to `most`.
  std::int64_t power_of_two(std::string_view name, std::int64_t suggested, std::int64_t least, std::int64_t most) const;
};

struct Pass {
  Reducer reducer;
  Walk walk;
  Operand input;
  /// Whether `input` has elements, and not the bytes of states.
  bool is_first = true;
  /// Where the results go if this pass can finish. Empty if more axes are to come.
  std::vector<Operand> outputs = {};
  /// If not 0, each run of this many steps gives a state of its own.
  std::int64_t span = 0;
};

/// The bytes of states of the shape [outer, length, inner].
struct States {
  Operand bytes;
  std::int64_t length = 1;
};

/// Returns nothing if it wrote the results.
std::optional<States> run_pass(const Chooser& choose, Method method, const Pass& pass);

/// The launch of a kernel that holds slabs as in kernels/reduce/tile.h, with its last argument.
BuiltinLaunch tile_slabs(const Chooser& choose, std::string_view file, std::string_view kernel, const Walk& walk,
                         std::int64_t bytes, std::int64_t width);

/// The most elements of that size that the device moves as one pack, from an address of that alignment.
std::int64_t widest_pack(const OpProblem& problem, std::int64_t bytes, std::size_t alignment);

/// The threads that keep the device busy.
std::int64_t busy_threads(const OpProblem& problem);

inline Size3 threadgroup_of(std::int64_t threads) { return {static_cast<std::uint32_t>(threads)}; }

/// Wide enough for the indices of `length` elements.
inline DType position_type(std::int64_t length) { return length < (1 << 30) ? DType::int32 : DType::int64; }

}  // namespace metalloid::ops::reduce
