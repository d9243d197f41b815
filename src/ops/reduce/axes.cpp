#include "ops/reduce/axes.h"

#include <algorithm>
#include <tuple>

namespace metalloid::ops::reduce {
namespace {

struct Axis {
  std::int64_t extent = 1;
  std::int64_t stride = 0;
  bool is_reduced = false;
  /// Its row-major stride among the reduced axes, or among the kept ones.
  std::int64_t weight = 0;
};
using Axes = std::vector<Axis>;

/// The outermost first, and without those of extent 1.
Axes axes_in_memory_order(const Layout& input, const Reduction& reduction) {
  // The planner copies a reversed input.
  const bool is_reversed = std::ranges::any_of(input.strides, [](std::int64_t stride) { return stride < 0; });
  const Strides strides = is_reversed ? tensor::row_major(input.shape) : input.strides;
  Axes axes;
  std::int64_t kept = 1;
  std::int64_t reduced = reduction.reducer.tracks_index() ? 1 : 0;
  for (std::size_t i = input.shape.size(); i-- > 0;) {
    std::int64_t& weight = reduction.is_reduced[i] ? reduced : kept;
    if (input.shape[i] != 1) axes.insert(axes.begin(), {input.shape[i], strides[i], reduction.is_reduced[i], weight});
    weight *= input.shape[i];
  }
  // A broadcast axis, of stride 0, counts as the outermost.
  std::ranges::sort(axes, std::greater{}, [](const Axis& axis) {
    return std::tuple(axis.stride == 0, axis.stride, axis.is_reduced, axis.weight);
  });
  if (std::ranges::none_of(axes, &Axis::is_reduced)) axes.insert(axes.begin(), {1, 0, true, 0});
  return axes;
}

Axes made_dense(Axes axes) {
  std::int64_t stride = 1;
  for (std::size_t i = axes.size(); i-- > 0;) {
    axes[i].stride = stride;
    stride *= axes[i].extent;
  }
  return axes;
}

Axes merged(const Axes& axes) {
  Axes result;
  for (const Axis& axis : axes) {
    const auto continues = [&](const Axis& outer) {
      return outer.is_reduced == axis.is_reduced && outer.stride == axis.stride * axis.extent &&
             (!axis.is_reduced || outer.weight == axis.weight * axis.extent);
    };
    if (result.empty() || !continues(result.back())) {
      result.push_back(axis);
    } else {
      result.back() = {result.back().extent * axis.extent, axis.stride, axis.is_reduced, axis.weight};
    }
  }
  return result;
}

/// The longest reduced axis goes first, as it leaves the fewest states.
std::size_t next_axis(const Axes& axes) {
  const auto longest =
      std::ranges::max_element(axes, {}, [](const Axis& axis) { return axis.is_reduced ? axis.extent : 0; });
  return static_cast<std::size_t>(longest - axes.begin());
}

/// Nothing if the other axes leave gaps that a walk cannot describe.
std::optional<Walk> walk_along(const Axes& axes, std::size_t chosen) {
  Walk walk{.length = axes[chosen].extent, .step = axes[chosen].stride, .weight = axes[chosen].weight};
  for (std::size_t i = axes.size() - 1; i > chosen; --i) {
    if (axes[i].stride != walk.inner) return std::nullopt;
    walk.inner *= axes[i].extent;
  }
  if (chosen > 0) walk.outer_stride = axes[chosen - 1].stride;
  for (std::size_t i = chosen; i-- > 0;) {
    if (axes[i].stride != walk.outer * walk.outer_stride) return std::nullopt;
    walk.outer *= axes[i].extent;
  }
  return walk;
}

Walk next_walk(const Axes& axes) { return walk_along(axes, next_axis(axes)).value(); }

bool needs_copy(const Axes& axes, DType dtype, const Reduction& reduction) {
  const Axes joined = merged(axes);
  return !converts_on_load(dtype, reduction.dtype) || !walk_along(joined, next_axis(joined));
}

Operand view_of(const Operand& operand, const Axes& axes, std::int64_t Axis::* stride) {
  Shape shape;
  Strides strides;
  for (const Axis& axis : axes) {
    shape.push_back(axis.extent);
    strides.push_back(axis.*stride);
  }
  return operand.view(shape, strides);
}

}  // namespace

bool converts_on_load(DType from, DType to) {
  return from == to || to == DType::float64 || (to == DType::float32 && from != DType::float64) ||
         (to == DType::int64 && !is_floating(from));
}

Walk first_walk(const Layout& input, const Reduction& reduction) {
  const Axes axes = axes_in_memory_order(input, reduction);
  return next_walk(merged(needs_copy(axes, input.dtype, reduction) ? made_dense(axes) : axes));
}

void plan_reduction(Planner& planner, const Reduction& reduction, Method method) {
  const OpProblem& problem = planner.problem();
  Operand input = planner.input(0);
  Axes axes = axes_in_memory_order(input.layout(), reduction);
  if (needs_copy(axes, input.dtype(), reduction)) {
    const bool keeps_type = converts_on_load(input.dtype(), reduction.dtype);
    input = planner.contiguous(view_of(input, axes, &Axis::stride), keeps_type ? input.dtype() : reduction.dtype);
    axes = made_dense(axes);
  }

  // The results come in the input's order, which need not be the outputs'.
  Axes kept = axes;
  std::erase_if(kept, [](const Axis& axis) { return axis.is_reduced; });
  std::vector<Operand> outputs;
  std::vector<Operand> results;
  for (std::size_t i = 0; i < problem.outputs.size(); ++i) {
    const Operand& output = outputs.emplace_back(view_of(planner.output(i), kept, &Axis::weight));
    results.push_back(output.is_contiguous() ? output : planner.scratch(output.shape(), output.dtype()));
  }

  for (bool is_first = true;; is_first = false) {
    axes = merged(axes);
    Pass pass{reduction.reducer, next_walk(axes), input, is_first};
    if (std::ranges::count_if(axes, &Axis::is_reduced) == 1) pass.outputs = results;
    if (!is_first) method = method_by_rule(problem, pass.walk, reduction.reducer.state_bytes());
    const std::optional<States> states = run_pass({planner, is_first}, method, pass);
    if (!states) break;
    input = states->bytes;
    const std::size_t done = next_axis(axes);
    axes[done].extent = states->length;
    axes[done].weight = 0;
    if (states->length == 1) axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(done));
    axes = made_dense(axes);
  }

  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].is_contiguous()) planner.copy(outputs[i], results[i]);
  }
}

}  // namespace metalloid::ops::reduce
