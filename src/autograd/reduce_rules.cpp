// Gradients of reductions, cumulative sums and sorts.
#include "autograd/rule.h"
#include "ops/support/checks.h"

#include <cmath>
#include <numeric>

namespace metalloid::autograd {
namespace {

/// The axes that a call reduces.
class Reduced {
 public:
  explicit Reduced(const Step& step) : kept_(step.shape(0)) {
    Axes given = step.problem.has("dim") ? step.problem.integers("dim") : Axes();
    if (given.empty() || kept_.empty()) {
      given.resize(kept_.size());
      std::iota(given.begin(), given.end(), 0);
    }
    for (const std::int64_t each : given) {
      const std::size_t axis = ops::axis_of(step.problem, each, kept_.size());
      axes_.push_back(static_cast<std::int64_t>(axis));
      count_ *= static_cast<double>(std::exchange(kept_[axis], 1));
    }
  }

  const Axes& axes() const { return axes_; }
  /// The elements that go into each result.
  double count() const { return count_; }
  /// A result or its gradient, as with `keepdim`.
  Tensor restore(const Tensor& result) const { return result.reshape(kept_); }

 private:
  Shape kept_;
  Axes axes_;
  double count_ = 1;
};

void sum_or_mean(Step& step) {
  const Reduced reduced(step);
  step.give(0, [&] {
    Tensor each = reduced.restore(step.gradient());
    if (step.problem.op == "mean") each = step.div(step.wide(each), reduced.count());
    // Before the broadcast, which a conversion would spell out.
    return step.cast(each, step.problem.input(0).dtype).broadcast_to(step.shape(0));
  });
}

void product(Step& step) {
  const Reduced reduced(step);
  step.give(0, [&] {
    if (reduced.axes().empty()) return step.gradient();
    const Tensor x = step.cast(step.input(0), ops::working_type(step.gradient().dtype()));
    const Tensor is_zero = step.call("eq", {x, 0.0});
    const Tensor of_the_rest =
        step.call("prod", {step.where(is_zero, 1.0, x)}, {{"dim", reduced.axes()}, {"keepdim", true}});
    return step.derivative("factor", step.mul(reduced.restore(step.gradient()), of_the_rest), x,
                           step.sum(is_zero, reduced.axes()));
  });
}

/// The elements that are chosen share the gradient.
Tensor shared_among(const Step& step, const Reduced& reduced, const Tensor& is_chosen) {
  return step.div(reduced.restore(step.gradient()), step.sum(is_chosen, reduced.axes()));
}

Tensor equal_or_nan(const Step& step, const Tensor& x, const Tensor& extreme) {
  return step.call("logical_or", {step.call("eq", {x, extreme}), step.call("isnan", {x})});
}

void extreme_value(Step& step) {
  const Reduced reduced(step);
  step.give(0, [&] {
    const Tensor extreme = reduced.restore(step.output());
    // In PyTorch, `max(x)` passes its gradient to the NaNs, and `amax` gives NaN for all that it reduced with them.
    if (!step.problem.has("dim")) {
      const Tensor is_chosen = equal_or_nan(step, step.input(0), extreme);
      return step.where(is_chosen, shared_among(step, reduced, is_chosen), 0.0);
    }
    const Tensor is_chosen = step.call("eq", {step.input(0), extreme});
    return step.mul(shared_among(step, reduced, is_chosen), is_chosen);
  });
}

void by_indices(Step& step) {
  step.give(0, [&] {
    Tensor gradient = step.gradient();
    if (step.shape(0).empty()) return gradient.reshape({});
    Tensor indices = step.output(1);
    if (indices.ndim() < step.shape(0).size()) {
      gradient = gradient.unsqueeze(step.axis());
      indices = indices.unsqueeze(step.axis());
    }
    return step.call("scatter_add", {step.constant(step.shape(0), 0, gradient.dtype()), indices, gradient},
                     {{"dim", step.axis()}});
  });
}

void variance(Step& step) {
  const Reduced reduced(step);
  step.give(0, [&] {
    Tensor weight = step.wide(step.gradient());
    if (step.problem.op == "std") {
      const Tensor& deviation = step.output();
      weight = step.where(step.call("eq", {deviation, 0.0}), 0.0, step.derivative("sqrt", weight, deviation));
    }
    const double freedom = std::max(reduced.count() - step.problem.number("correction"), 0.0);
    const Tensor x = step.wide(step.input(0));
    return step.mul(step.sub(x, step.mean(x, reduced.axes())), step.div(reduced.restore(weight), freedom / 2));
  });
}

void norm(Step& step) {
  const double order = step.problem.number("ord");
  if (order == 0) return;
  const Reduced reduced(step);
  step.give(0, [&] {
    const Tensor x = step.cast(step.input(0), step.gradient().dtype());
    const Tensor result = reduced.restore(step.output());
    const Tensor gradient = reduced.restore(step.gradient());
    if (order == 1) return step.derivative("abs", gradient, x);
    if (std::isinf(order)) {
      const Tensor is_chosen = equal_or_nan(step, step.call("abs", {x}), result);
      return step.derivative("abs", step.mul(shared_among(step, reduced, is_chosen), is_chosen), x);
    }
    const Tensor ratio = step.div(step.wide(x), result);
    if (order == 2) return step.mul(step.where(step.call("eq", {result, 0.0}), 0.0, ratio), gradient);
    const Tensor slope = step.call("pow", {step.call("abs", {ratio}), order - 1});
    return step.derivative("abs", step.mul(step.where(step.call("eq", {x, 0.0}), 0.0, slope), gradient), x);
  });
}

void cumulative_sum(Step& step) {
  step.give(0, [&] {
    if (step.shape(0).empty()) return step.gradient();
    const DType dtype = ops::working_type(step.gradient().dtype());
    return step.call("cumsum", {step.gradient().flip(step.axis())}, {{"dim", step.axis()}, {"dtype", dtype}})
        .flip(step.axis());
  });
}

}  // namespace

Rules reduce_rules() {
  return {
      {{"argmax", "argmin", "any", "all"}, {kNothing}},
      {{"sum", "mean"}, {kNothing}, sum_or_mean},
      {{"prod"}, {kInput0}, product},
      {{"amax", "amin"}, {kInput0 | kOutput0}, extreme_value},
      {{"max", "min", "sort", "topk"}, {kOutput1}, by_indices},
      {{"var"}, {kInput0}, variance},
      {{"std"}, {kInput0 | kOutput0}, variance},
      {{"vector_norm"}, {kInput0 | kOutput0}, norm},
      {{"cumsum"}, {kNothing}, cumulative_sum},
  };
}

}  // namespace metalloid::autograd
