// Gradients of the ops that move elements, by position or through indices.
#include "autograd/rule.h"
#include "autograd/views.h"
#include "ops/support/checks.h"

#include <algorithm>

namespace metalloid::autograd {
namespace {

void same_order(Step& step) {
  step.give(0, [&] { return step.gradient().reshape(step.shape(0)); });
}

void transpose(Step& step) {
  step.give(0, [&] {
    return step.shape(0).empty() ? step.gradient() : step.gradient().transpose(step.axis("dim0"), step.axis("dim1"));
  });
}

void permute(Step& step) {
  step.give(0, [&] { return unpermute(step.gradient(), step.problem.integers("dims")); });
}

void slice(Step& step) {
  const std::int64_t first = step.problem.has("start") ? step.problem.integer("start") : 0;
  step.give(0, [&] {
    return unslice(step, step.gradient(), step.shape(0), step.axis(), first, step.problem.integer("step"));
  });
}

void split(Step& step) {
  std::vector<OpInput> pieces;
  for (const Layout& piece : step.problem.outputs) {
    const std::optional<Tensor>& cotangent = step.cotangents[pieces.size()];
    pieces.emplace_back(cotangent ? *cotangent : step.constant(piece.shape, 0, piece.dtype));
  }
  step.give(0, [&] { return step.call("cat", pieces, {{"dim", step.axis()}}); });
}

void join(Step& step) {
  const Tensor& gradient = step.gradient();
  if (gradient.size() == 0) return;
  const std::size_t axis = ops::axis_of(step.problem, step.problem.integer("dim"), gradient.ndim());
  std::int64_t start = 0;
  for (std::size_t i = 0; i < step.problem.inputs.size(); ++i) {
    const Shape& shape = step.shape(i);
    if (ops::product(shape) == 0) continue;
    const std::int64_t end = start + (step.problem.op == "stack" ? 1 : shape[axis]);
    step.give(i, [&] { return gradient.slice(static_cast<std::int64_t>(axis), start, end).reshape(shape); });
    start = end;
  }
}

void tile(Step& step) {
  if (step.gradient().size() == 0) return;
  const Shape& tiled = step.gradient().shape();
  Shape shape = step.shape(0);
  shape.insert(shape.begin(), tiled.size() - shape.size(), 1);
  Shape copies;
  Shape one_copy;
  for (std::size_t axis = 0; axis < tiled.size(); ++axis) {
    if (tiled[axis] == 1) continue;
    copies.insert(copies.end(), {tiled[axis] / shape[axis], shape[axis]});
    one_copy.insert(one_copy.end(), {1, shape[axis]});
  }
  step.give(0, [&] { return step.sum_to(step.gradient().reshape(copies), one_copy).reshape(step.shape(0)); });
}

void repeat_interleave(Step& step) {
  const Shape& shape = step.shape(0);
  const std::size_t after = step.problem.has("dim") ? step.axis() + 1 : shape.size();
  const Shape copies{ops::product(shape, 0, after), step.problem.integer("repeats"), ops::product(shape, after)};
  step.give(0, [&] { return step.sum(step.gradient().reshape(copies), {1}).reshape(shape); });
}

/// Zeros of `shape`, to which "scatter_add" or "index_add" has added `source`.
Tensor added_to_zeros(const Step& step, std::string_view op, const Shape& shape, std::int64_t axis, const Tensor& index,
                      const Tensor& source) {
  return step.call(op, {step.constant(shape, 0, source.dtype()), index, source}, {{"dim", axis}});
}

void pad(Step& step) {
  Axes amounts = step.problem.integers("pad");
  const std::string& mode = step.problem.text("mode");
  step.give(0, [&] {
    if (mode == "constant") {
      std::ranges::transform(amounts, amounts.begin(), std::negate());
      return step.call("pad", {step.gradient(), 0.0}, {{"pad", amounts}});
    }
    Tensor gradient = step.wide(step.gradient());
    for (std::size_t i = 0; i < amounts.size(); i += 2) {
      if (amounts[i] == 0 && amounts[i + 1] == 0) continue;
      const std::size_t axis = gradient.ndim() - 1 - (i / 2);
      Shape shape = gradient.shape();
      shape[axis] = step.shape(0)[axis];
      // Padding the positions tells where each element came from.
      const Tensor sources =
          step.call("pad", {step.iota(shape[axis]), 0}, {{"pad", Axes{amounts[i], amounts[i + 1]}}, {"mode", mode}});
      gradient = added_to_zeros(step, "index_add", shape, static_cast<std::int64_t>(axis), sources, gradient);
    }
    return gradient;
  });
}

void gather(Step& step) {
  if (step.gradient().size() == 0) return;
  const std::string_view op = step.problem.op == "gather" ? "scatter_add" : "index_add";
  step.give(0, [&] { return added_to_zeros(step, op, step.shape(0), step.axis(), step.input(1), step.gradient()); });
}

void embedding(Step& step) {
  step.give(1, [&] {
    const Tensor& rows = step.input(0);
    Tensor table = added_to_zeros(step, "index_add", step.shape(1), 0, rows.reshape({rows.size()}),
                                  step.gradient().reshape({rows.size(), step.shape(1)[1]}));
    if (step.problem.has("padding_idx")) table.select(0, step.problem.integer("padding_idx")).fill(0);
    return table;
  });
}

void index_add(Step& step) {
  step.give(0, [&] { return step.gradient(); });
  step.give(2, [&] {
    const Tensor picked = step.call("index_select", {step.gradient(), step.input(1)}, {{"dim", step.axis()}});
    return step.scaled(picked, step.problem.number("alpha")).reshape(step.shape(2));
  });
}

/// Every form of scatter. Each gradient is first found for all of the input, and for the part of src that is used.
class Scatter {
 public:
  explicit Scatter(Step& step) : step_(step) {}

  void run() {
    const OpProblem& problem = step_.problem;
    const std::string reduce = problem.has("reduce") ? problem.text("reduce") : problem.op;
    const bool includes_self = problem.has("include_self") ? problem.flag("include_self") : reduce != "scatter";
    if (ops::product(step_.shape(1)) == 0) {
      step_.give(0, [&] { return step_.gradient(); });
      return;
    }
    const auto [of_input, of_source] = reduce == "prod" || reduce == "multiply" ? product(includes_self)
                                       : reduce == "amax" || reduce == "amin"   ? extreme()
                                       : reduce == "mean"                       ? mean(includes_self)
                                                                                : sum();
    step_.give(0, [&, &all = of_input] { return includes_self ? all : put("scatter", all, 0.0); });
    step_.give(2, [&, &used = of_source] {
      if (used.size() == ops::product(step_.shape(2))) return used.reshape(step_.shape(2));
      Tensor whole = step_.zeros(step_.shape(2), used.dtype());
      used_part(whole).copy_from(used);
      return whole;
    });
  }

 private:
  using Pair = std::pair<Tensor, Tensor>;

  Tensor take(const Tensor& x) const { return step_.call("gather", {x, step_.input(1)}, {{"dim", step_.axis()}}); }

  Tensor put(std::string_view op, const Tensor& x, const OpInput& source, Attributes attributes = {}) const {
    attributes.emplace("dim", step_.axis());
    return step_.call(op, {x, step_.input(1), source}, attributes);
  }

  Tensor used_part(Tensor source) const {
    Shape used = step_.shape(1);
    if (source.ndim() == 0) return source.reshape(used);
    used.resize(source.ndim(), 1);
    for (std::int64_t axis = 0; axis < std::ssize(used); ++axis) source = source.slice(axis, 0, used[axis]);
    return source.reshape(step_.shape(1));
  }

  Tensor source() const {
    const OpInput given = step_.operand(2);
    if (given.array() != nullptr) return used_part(*given.array());
    return step_.constant(step_.shape(1), *given.number(), step_.gradient().dtype());
  }

  /// How many of each element's contributions are marked.
  Tensor count(const Tensor& in_input, const Tensor& in_source) const {
    return put("scatter_add", step_.cast(in_input, DType::float32), step_.cast(in_source, DType::float32));
  }

  Pair sum() const { return {step_.gradient(), take(step_.gradient())}; }

  Pair mean(bool includes_self) const {
    const Tensor terms = count(step_.constant(step_.shape(0), includes_self, DType::boolean),
                               step_.constant(step_.shape(1), true, DType::boolean));
    const Tensor each = step_.div(step_.gradient(), step_.call("clamp_min", {terms, 1.0}));
    return {each, take(each)};
  }

  Pair extreme() const {
    const Tensor input_wins = step_.call("eq", {step_.input(0), step_.output()});
    const Tensor source_wins = step_.call("eq", {source(), take(step_.output())});
    const Tensor each = step_.div(step_.gradient(), count(input_wins, source_wins));
    return {step_.mul(each, input_wins), step_.mul(take(each), source_wins)};
  }

  Pair product(bool includes_self) const {
    const Tensor x = step_.wide(includes_self ? step_.input(0) : put("scatter", step_.input(0), 1.0));
    const Tensor y = step_.wide(source());
    const Tensor x_is_zero = step_.call("eq", {x, 0.0});
    const Tensor y_is_zero = step_.call("eq", {y, 0.0});
    const Tensor zeros = count(x_is_zero, y_is_zero);
    const Tensor rest =
        step_.mul(step_.gradient(), put("scatter_reduce", step_.where(x_is_zero, 1.0, x),
                                        step_.where(y_is_zero, 1.0, y), {{"reduce", std::string("prod")}}));
    return {step_.derivative("factor", rest, x, zeros), step_.derivative("factor", take(rest), y, take(zeros))};
  }

  Step& step_;
};

Reads what_scatter_reads(const OpProblem& problem) {
  const std::string reduce = problem.has("reduce") ? problem.text("reduce") : "sum";
  if (reduce == "amax" || reduce == "amin") return kAllInputs | kOutput0;
  return reduce == "prod" || reduce == "multiply" ? kAllInputs : kInput1;
}

}  // namespace

Rules layout_rules() {
  return {
      {{"one_hot"}, {kIndices}},
      {{"reshape", "contiguous"}, {kNothing}, same_order},
      {{"transpose"}, {kNothing}, transpose},
      {{"permute"}, {kNothing}, permute},
      {{"slice"}, {kNothing}, slice},
      {{"split"}, {kNothing}, split, SIZE_MAX},
      {{"cat", "stack"}, {kNothing}, join},
      {{"tile", "repeat"}, {kNothing}, tile},
      {{"repeat_interleave"}, {kNothing}, repeat_interleave},
      {{"pad"}, {kNothing, kNoGradient}, pad},
      {{"gather", "index_select"}, {kInput1, kIndices}, gather},
      {{"embedding"}, {kIndices, kInput0}, embedding},
      {{"index_add"}, {kNothing, kIndices, kInput1}, index_add},
      {.ops = {"scatter", "scatter_add", "scatter_reduce"},
       .reads = {kNothing, kIndices, kNothing},
       .backward = [](Step& step) { Scatter(step).run(); },
       .also_reads = what_scatter_reads},
  };
}

}  // namespace metalloid::autograd
