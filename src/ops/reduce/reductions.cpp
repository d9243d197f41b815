// The meaning of each reduction: its checks, its types, and what it gives for no elements.
#include "ops/builtin_ops.h"
#include "ops/reduce/axes.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace metalloid::ops {
namespace {

using reduce::Finish;
using reduce::Fold;
using reduce::Map;
using reduce::Method;
using reduce::sum_type;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Meaning {
  reduce::Reducer reducer;
  /// The input is converted to this first.
  DType operand;
  DType result;
  /// The result for no elements, if there is one.
  std::optional<double> identity;
};

/// `count` elements go into each result.
using Describe = std::function<Meaning(const OpProblem& problem, DType input, std::int64_t count)>;

enum class DimKind : std::uint8_t {
  /// A list. An empty one means all the axes.
  several,
  /// A list. An empty one means none.
  several_or_none,
  one_or_all,
  one,
};

std::vector<bool> reduced_axes(const OpProblem& problem, DimKind kind) {
  const std::size_t rank = problem.input(0).shape.size();
  std::vector<std::int64_t> dims;
  if (kind == DimKind::one || (kind == DimKind::one_or_all && problem.has("dim"))) {
    dims = {problem.integer("dim")};
  } else if (problem.has("dim")) {
    dims = problem.integers("dim");
  }
  const bool is_all = !problem.has("dim") || (dims.empty() && kind == DimKind::several);
  std::vector<bool> is_reduced(std::max<std::size_t>(rank, 1), is_all);
  for (const std::int64_t dim : dims) {
    const std::size_t axis = axis_of(problem, dim, rank);
    if (is_reduced[axis]) refuse(problem, "expected each dimension once, but got {}", tuple_text(dims));
    is_reduced[axis] = true;
  }
  is_reduced.resize(rank);
  return is_reduced;
}

struct Call {
  Meaning meaning;
  reduce::Reduction reduction;
  Shape shape;
  std::int64_t count = 1;

  Call(const OpProblem& problem, DimKind kind, const Describe& describe) : meaning{} {
    const Layout& input = problem.input(0);
    require_real(problem, "input", input.dtype);
    reduction.is_reduced = reduced_axes(problem, kind);
    const bool keeps_dims = problem.flag("keepdim");
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (reduction.is_reduced[axis]) count *= input.shape[axis];
      if (!reduction.is_reduced[axis] || keeps_dims)
        shape.push_back(reduction.is_reduced[axis] ? 1 : input.shape[axis]);
    }
    meaning = describe(problem, input.dtype, count);
    if (count == 0 && !meaning.identity) {
      throw IndexError(fmt::format("{}: expected the reduced dimensions to have elements, but got the shape {}",
                                   problem.op, tuple_text(input.shape)));
    }
    if (meaning.reducer.tracks_index()) meaning.reducer.position = reduce::position_type(count);
    reduction.reducer = meaning.reducer;
    reduction.dtype = meaning.operand;
  }
};

OpVariant variant_of(Method method, DimKind kind, const Describe& describe) {
  // Nothing for an empty input.
  const auto first_pass = [=](const OpProblem& problem) -> std::optional<std::pair<reduce::Walk, std::int64_t>> {
    const Layout& input = problem.input(0);
    if (product(input.shape) == 0) return std::nullopt;
    const reduce::Reduction reduction = Call(problem, kind, describe).reduction;
    const DType read = reduce::converts_on_load(input.dtype, reduction.dtype) ? input.dtype : reduction.dtype;
    return std::pair(reduce::first_walk(input, reduction), bytes_of(read));
  };
  return {.name = reduce::name_of(method),
          .plan =
              [=](Planner& planner) {
                const Call call(planner.problem(), kind, describe);
                if (call.count == 0) {
                  planner.fill(planner.output(0), call.meaning.identity.value_or(0));
                } else {
                  reduce::plan_reduction(planner, call.reduction, method);
                }
              },
          .supports =
              [=](const OpProblem& problem) {
                const auto pass = first_pass(problem);
                return !pass || reduce::supports(method, pass->first, pass->second);
              },
          .suits =
              [=](const OpProblem& problem) {
                const auto pass = first_pass(problem);
                return !pass || reduce::suits(method, problem, pass->first, pass->second);
              }};
}

OpDefinition define(std::string name, DimKind kind, const Describe& describe,
                    decltype(OpDefinition::attributes) attributes = {}) {
  attributes.insert({{"dim", std::nullopt}, {"keepdim", false}});
  const auto infer = [=](const OpProblem& problem) {
    const Call call(problem, kind, describe);
    std::vector<Layout> outputs = {{call.shape, call.meaning.result}};
    if (call.meaning.reducer.finish == Finish::value_and_index) outputs.push_back({call.shape, DType::int64});
    return outputs;
  };
  OpDefinition definition{std::move(name), {{"input"}}, std::move(attributes), infer, {}};
  for (const Method method : reduce::kMethods) definition.variants.push_back(variant_of(method, kind, describe));
  return definition;
}

DType dtype_or(const OpProblem& problem, DType otherwise) {
  const DType dtype = problem.has("dtype") ? problem.dtype("dtype") : otherwise;
  require_real(problem, "dtype", dtype);
  return dtype;
}

/// Holds every value of `dtype`, and is one that SIMD groups can exchange.
DType ordered_type(DType dtype) {
  if (size_of(dtype) >= 4) return dtype;
  return is_floating(dtype) ? DType::float32 : DType::int32;
}

Describe total(Fold fold) {
  return [=](const OpProblem& problem, DType input, std::int64_t) -> Meaning {
    const DType dtype = dtype_or(problem, is_floating(input) ? input : DType::int64);
    return {{.fold = fold, .value = sum_type(dtype)}, dtype, dtype, fold == Fold::sum ? 0 : 1};
  };
}

Meaning mean(const OpProblem& problem, DType input, std::int64_t count) {
  const DType dtype = dtype_or(problem, input);
  require_floating(problem, problem.has("dtype") ? "dtype" : "input", dtype);
  return {{.finish = Finish::divide, .value = sum_type(dtype), .parameter = static_cast<double>(count)},
          dtype,
          dtype,
          kNan};
}

Describe extreme(Fold fold, Finish finish) {
  return [=](const OpProblem&, DType input, std::int64_t) -> Meaning {
    return {{.fold = fold, .finish = finish, .value = ordered_type(input)},
            input,
            finish == Finish::index ? DType::int64 : input,
            {}};
  };
}

Describe truth(Fold fold) {
  return [=](const OpProblem&, DType input, std::int64_t) -> Meaning {
    const DType result = input == DType::uint8 ? input : DType::boolean;
    return {{.map = Map::nonzero, .fold = fold, .value = DType::int32}, input, result, fold == Fold::max ? 0 : 1};
  };
}

Describe spread(Finish finish) {
  return [=](const OpProblem& problem, DType input, std::int64_t count) -> Meaning {
    require_floating(problem, "input", input);
    const double freedom = std::max(static_cast<double>(count) - problem.number("correction"), 0.0);
    return {
        {.fold = Fold::moments, .finish = finish, .value = sum_type(input), .parameter = freedom}, input, input, kNan};
  };
}

Meaning vector_norm(const OpProblem& problem, DType input, std::int64_t /*count*/) {
  require_floating(problem, "input", input);
  const DType dtype = dtype_or(problem, input);
  require_floating(problem, "dtype", dtype);
  if (promote(problem, input, dtype) != dtype) {
    refuse(problem, "expected a dtype that holds every {}, but got {}", to_string(input), to_string(dtype));
  }
  const double order = problem.number("ord");
  Meaning meaning{{.value = sum_type(dtype), .parameter = order}, dtype, dtype, {}};
  if (order >= 0 && !std::isinf(order)) meaning.identity = 0;
  reduce::Reducer& reducer = meaning.reducer;
  if (std::isinf(order)) {
    reducer.map = Map::abs;
    reducer.fold = order > 0 ? Fold::max : Fold::min;
  } else if (order == 0 || order == 1) {
    reducer.map = order == 0 ? Map::nonzero : Map::abs;
  } else {
    reducer.map = order == 2 ? Map::square : Map::power;
    reducer.finish = order == 2 ? Finish::sqrt : Finish::root;
  }
  return meaning;
}

}  // namespace

void add_reduction_ops(Definitions& ops) {
  ops.push_back(define("sum", DimKind::several, total(Fold::sum), {{"dtype", std::nullopt}}));
  ops.push_back(define("prod", DimKind::several, total(Fold::product), {{"dtype", std::nullopt}}));
  ops.push_back(define("mean", DimKind::several, mean, {{"dtype", std::nullopt}}));
  ops.push_back(define("amax", DimKind::several, extreme(Fold::max, Finish::none)));
  ops.push_back(define("amin", DimKind::several, extreme(Fold::min, Finish::none)));
  ops.push_back(define("max", DimKind::one, extreme(Fold::argmax, Finish::value_and_index)));
  ops.push_back(define("min", DimKind::one, extreme(Fold::argmin, Finish::value_and_index)));
  ops.push_back(define("argmax", DimKind::one_or_all, extreme(Fold::argmax, Finish::index)));
  ops.push_back(define("argmin", DimKind::one_or_all, extreme(Fold::argmin, Finish::index)));
  ops.push_back(define("any", DimKind::several_or_none, truth(Fold::max)));
  ops.push_back(define("all", DimKind::several_or_none, truth(Fold::min)));
  ops.push_back(define("var", DimKind::several, spread(Finish::divide), {{"correction", 1.0}}));
  ops.push_back(define("std", DimKind::several, spread(Finish::divide_sqrt), {{"correction", 1.0}}));
  ops.push_back(define("vector_norm", DimKind::several, vector_norm, {{"ord", 2.0}, {"dtype", std::nullopt}}));
}

}  // namespace metalloid::ops
