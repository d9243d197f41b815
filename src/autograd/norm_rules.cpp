// Gradients of softmax and of the normalisations. All is computed in float, and the statistics are computed again.
#include "autograd/rule.h"
#include "ops/support/checks.h"

#include <limits>
#include <numeric>

namespace metalloid::autograd {
namespace {

Axes axes_from(std::size_t first, std::size_t rank) {
  Axes axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

void softmax(Step& step) {
  step.give(0, [&] {
    const Axes axes = step.shape(0).empty() ? Axes() : Axes{step.axis()};
    const Tensor y = step.wide(step.output());
    const Tensor& gradient = step.gradient();
    if (step.problem.op == "log_softmax") {
      return step.sub(gradient, step.mul(step.call("exp", {y}), step.sum(gradient, axes)));
    }
    return step.mul(y, step.sub(gradient, step.sum(step.mul(gradient, y), axes)));
  });
}

/// `weight * (x - mean) / sqrt(variance + eps) + bias`, with the statistics taken over some axes of a reshaped x.
struct Normalisation {
  Shape shape;
  Axes axes;
  /// As the weight and the bias broadcast against `shape`.
  Shape parameter_shape;
  /// The inputs' positions. The bias follows the weight.
  std::size_t weight = 1;
  double eps = 0;
  bool is_centred = true;
};

void give_parameter(Step& step, std::size_t input, const Normalisation& norm, const std::function<Tensor()>& terms) {
  step.give(input, [&] { return step.sum_to(terms(), norm.parameter_shape).reshape(step.shape(input)); });
}

Tensor times_weight(const Step& step, const Normalisation& norm, const Tensor& x) {
  return step.problem.has_input(norm.weight) ? step.mul(x, step.input(norm.weight).reshape(norm.parameter_shape)) : x;
}

void normalise(Step& step, const Normalisation& norm) {
  Tensor gradient = step.wide(step.gradient()).reshape(norm.shape);
  give_parameter(step, norm.weight + 1, norm, [&] { return gradient; });
  if (gradient.size() == 0 || (!step.wants(0) && !step.wants(norm.weight))) return;

  Tensor x = step.wide(step.input(0)).reshape(norm.shape);
  if (norm.is_centred) x = step.sub(x, step.mean(x, norm.axes));
  const Tensor scale = step.call("rsqrt", {step.add(step.mean(step.mul(x, x), norm.axes), norm.eps)});
  x = step.mul(x, scale);
  give_parameter(step, norm.weight, norm, [&] { return step.mul(gradient, x); });
  step.give(0, [&] {
    Tensor weighted = times_weight(step, norm, gradient);
    const Tensor along_x = step.mul(x, step.mean(step.mul(weighted, x), norm.axes));
    if (norm.is_centred) weighted = step.sub(weighted, step.mean(weighted, norm.axes));
    return step.mul(step.sub(weighted, along_x), scale).reshape(step.shape(0));
  });
}

void layer_norm(Step& step) {
  const OpProblem& problem = step.problem;
  const Shape trailing = problem.integers("normalized_shape");
  const std::size_t rank = step.shape(0).size();
  normalise(step, {.shape = step.shape(0),
                   .axes = axes_from(rank - trailing.size(), rank),
                   .parameter_shape = trailing,
                   .eps = problem.has("eps") ? problem.number("eps") : std::numeric_limits<float>::epsilon(),
                   .is_centred = problem.op == "layer_norm"});
}

void group_norm(Step& step) {
  const std::int64_t groups = step.problem.integer("num_groups");
  Shape shape = step.shape(0);
  shape[1] /= groups;
  shape.insert(shape.begin() + 1, groups);
  Shape per_channel{groups, shape[2]};
  per_channel.resize(shape.size() - 1, 1);
  normalise(step, {shape, axes_from(2, shape.size()), per_channel, 1, step.problem.number("eps")});
}

bool uses_running_statistics(const OpProblem& problem) {
  return !problem.flag(problem.op == "batch_norm" ? "training" : "use_input_stats");
}

void with_running_statistics(Step& step, const Normalisation& norm) {
  const auto statistic = [&](std::size_t input) { return step.wide(step.input(input)).reshape(norm.parameter_shape); };
  Tensor gradient = step.wide(step.gradient());
  const Tensor scale = step.call("rsqrt", {step.add(statistic(2), norm.eps)});
  const auto slope = [&] { return times_weight(step, norm, scale); };
  const auto along_x = [&] {
    return step.sum_to(step.mul(gradient, step.sub(step.wide(step.input(0)), statistic(1))), norm.parameter_shape);
  };
  step.give(0, [&] { return step.mul(gradient, slope()); });
  give_parameter(step, 1, norm, [&] { return step.mul(gradient, step.mul(slope(), -1.0)); });
  give_parameter(step, 2, norm,
                 [&] { return step.mul(along_x(), step.mul(step.mul(slope(), -0.5), step.mul(scale, scale))); });
  give_parameter(step, 3, norm, [&] { return step.mul(along_x(), scale); });
  give_parameter(step, 4, norm, [&] { return gradient; });
}

void batch_or_instance_norm(Step& step) {
  const Shape& shape = step.shape(0);
  Normalisation norm{shape, axes_from(2, shape.size()), {shape[1]}, 3, step.problem.number("eps")};
  norm.parameter_shape.resize(shape.size() - 1, 1);
  if (step.problem.op == "batch_norm") norm.axes.insert(norm.axes.begin(), 0);
  if (uses_running_statistics(step.problem)) {
    with_running_statistics(step, norm);
  } else {
    normalise(step, norm);
  }
}

/// y = x / d^beta, where d = k + alpha * (the mean of x^2 over a window of channels).
void local_response_norm(Step& step) {
  const OpProblem& problem = step.problem;
  if (step.gradient().size() == 0) return;
  const std::int64_t channels = step.shape(0)[1];
  const std::int64_t size = problem.integer("size");
  const double alpha = problem.number("alpha");
  const double beta = problem.number("beta");
  const Shape image{step.shape(0)[0], 1, channels, ops::product(step.shape(0), 2)};
  // An even window gives one mean more than there are channels. Without the last they are the windows of each channel,
  // and without the first, the channels in whose windows it lies.
  const auto window_means = [&](const Tensor& x) {
    return step.call("avg_pool2d", {x},
                     {{"kernel_size", Axes{size, 1}}, {"stride", Axes{1, 1}}, {"padding", Axes{size / 2, 0}}});
  };
  step.give(0, [&] {
    const Tensor x = step.wide(step.input(0)).reshape(image);
    const Tensor d = step.add(step.mul(window_means(step.mul(x, x)).slice(2, 0, channels), alpha), problem.number("k"));
    const Tensor direct = step.mul(step.gradient().reshape(image), step.call("pow", {d, -beta}));
    const Tensor around = window_means(step.div(step.mul(direct, x), d)).slice(2, -channels, {});
    return step.call("add", {direct, step.mul(x, around)}, {{"alpha", -2 * alpha * beta}}).reshape(step.shape(0));
  });
}

}  // namespace

Rules norm_rules() {
  return {
      {{"softmax", "log_softmax"}, {kOutput0}, softmax},
      {{"layer_norm", "rms_norm"}, {kInput0 | kInput1, kInput0, kNothing}, layer_norm},
      {{"group_norm"}, {kInput0 | kInput1, kInput0, kNothing}, group_norm},
      {.ops = {"batch_norm", "instance_norm"},
       .reads = {kInput0 | kInput3, kInput3, kInput0 | kInput3, kInput0, kNothing},
       .backward = batch_or_instance_norm,
       .also_reads =
           [](const OpProblem& problem) { return uses_running_statistics(problem) ? kInput1 | kInput2 : kNothing; }},
      {{"local_response_norm"}, {kInput0}, local_response_norm},
  };
}

}  // namespace metalloid::autograd
