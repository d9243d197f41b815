#include "ops/builtin_ops.h"
#include "ops/layout/walk.h"
#include "ops/support/checks.h"

#include <metalloid/ops/layout.hpp>

#include <algorithm>

namespace metalloid::ops {
namespace {

/// As in kernels/layout/pad.metal.
struct PaddedAxis {
  std::int64_t first;
  std::int64_t extent;
};

struct Amounts {
  std::int64_t before = 0;
  std::int64_t after = 0;

  /// What is left of an extent when the negative amounts are cut off.
  std::int64_t kept(std::int64_t extent) const {
    return extent + std::min<std::int64_t>(before, 0) + std::min<std::int64_t>(after, 0);
  }
};

/// For each axis of the input.
std::vector<Amounts> amounts_of(const OpProblem& problem) {
  constexpr std::int64_t kMost = std::int64_t{1} << 60;
  const std::vector<std::int64_t> pad = problem.integers("pad");
  std::vector<Amounts> amounts(problem.input(0).shape.size());
  if (pad.size() % 2 != 0 || pad.size() > 2 * amounts.size()) {
    refuse(problem, "expected two amounts for each of at most {} dimensions, but got {}", amounts.size(),
           tuple_text(pad));
  }
  if (std::ranges::any_of(pad, [](std::int64_t amount) { return amount < -kMost || amount > kMost; })) {
    refuse(problem, "expected amounts within 2^60, but got {}", tuple_text(pad));
  }
  for (std::size_t i = 0; i < pad.size(); i += 2) amounts[amounts.size() - 1 - (i / 2)] = {pad[i], pad[i + 1]};
  return amounts;
}

/// Whether the input has the elements that the mode takes for these amounts.
bool can_pad(std::string_view mode, std::int64_t extent, Amounts amounts) {
  const std::int64_t most = std::max(amounts.before, amounts.after);
  if (amounts.before == 0 && amounts.after == 0) return true;
  if (mode == "constant") return amounts.kept(extent) >= 0;
  if (mode == "circular") return amounts.kept(extent) >= std::max<std::int64_t>(most, 0);
  return extent + amounts.before + amounts.after > 0 && extent > (mode == "reflect" ? most : 0);
}

std::vector<Layout> infer_pad(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  const std::string& mode = problem.text("mode");
  if (mode != "constant" && mode != "reflect" && mode != "replicate" && mode != "circular") {
    refuse(problem, "expected the mode 'constant', 'reflect', 'replicate' or 'circular', but got '{}'", mode);
  }
  const Scalar* value = problem.inputs[1].number();
  if (value == nullptr) refuse(problem, "expected a number for value, but got a tensor");
  if (mode != "constant" && value->as<bool>()) {
    refuse(problem, "expected no value in the mode '{}', but got {}", mode, value->as<double>());
  }
  Shape shape = input.shape;
  const std::vector<Amounts> amounts = amounts_of(problem);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto [before, after] = amounts[axis];
    if (!can_pad(mode, shape[axis], amounts[axis])) {
      refuse(problem, "expected amounts that the {} elements of dimension {} allow in the mode '{}', but got {} and {}",
             shape[axis], axis, mode, before, after);
    }
    shape[axis] += before + after;
  }
  return {{shape, input.dtype}};
}

/// A box of the output, and where each of its axes starts in `input`.
struct Box {
  Operand output;
  Operand input;
  std::vector<std::int64_t> first;

  Box narrow(std::size_t axis, std::int64_t start, std::int64_t length) const {
    Box result{narrowed(output, axis, start, length), input, first};
    result.first[axis] += start;
    return result;
  }
};

Box whole_box(Planner& planner) {
  Box box{at_least_1d(planner.output(0)), at_least_1d(planner.input(0)), {}};
  const std::vector<Amounts> amounts = amounts_of(planner.problem());
  box.first.resize(box.output.shape().size());
  for (std::size_t axis = 0; axis < amounts.size(); ++axis) {
    box.first[axis] = -amounts[axis].before;
    // Only this mode takes its padding from what is left after cutting.
    if (planner.problem().text("mode") != "circular") continue;
    const std::int64_t cut = std::max<std::int64_t>(box.first[axis], 0);
    box.input = narrowed(box.input, axis, cut, amounts[axis].kept(box.input.shape()[axis]));
    box.first[axis] -= cut;
  }
  return box;
}

Scalar value_of(const OpProblem& problem) { return problem.inputs[1].number()->astype(problem.outputs[0].dtype); }

void launch_box(Planner& planner, const Box& box) {
  const OpProblem& problem = planner.problem();
  const bool is_constant = problem.text("mode") == "constant";
  if (box.output.size() == 0) return;
  if (box.input.size() == 0) {
    planner.fill(box.output, value_of(problem));
    return;
  }

  // An axis that is not padded joins the one before it, unless the padding of that one would reorder it.
  Walk walk{{}, {{}, {}}};
  std::vector<PaddedAxis> axes;
  const auto is_plain = [&](std::size_t axis) {
    return axes[axis].first == 0 && axes[axis].extent == walk.shape[axis];
  };
  for (std::size_t axis = 0; axis < box.first.size(); ++axis) {
    const std::int64_t extent = box.output.shape()[axis];
    const std::array strides{box.output.strides()[axis], box.input.strides()[axis]};
    const bool joins = axis > 0 && box.first[axis] == 0 && box.input.shape()[axis] == extent &&
                       (is_constant || is_plain(axes.size() - 1)) && walk.strides[0].back() == strides[0] * extent &&
                       walk.strides[1].back() == strides[1] * extent;
    if (joins) {
      walk.shape.back() *= extent;
      axes.back() = {axes.back().first * extent, axes.back().extent * extent};
    } else {
      walk.shape.push_back(extent);
      axes.push_back({box.first[axis], box.input.shape()[axis]});
    }
    for (std::size_t i = 0; i < 2; ++i) {
      walk.strides[i].resize(axes.size());
      walk.strides[i].back() = strides.at(i);
    }
  }

  std::int64_t width = 1;
  if (is_constant || is_plain(axes.size() - 1)) {
    PaddedAxis& row = axes.back();
    width = walk.pack_width(widest_word(problem, {box.output, box.input}) | row.first | row.extent, {0, 1});
    walk.pack(width, {0, 1});
    row = {row.first / width, row.extent / width};
  }
  const std::int64_t bytes = width * element_bytes(box.output);
  std::int64_t farthest = 0;
  for (const PaddedAxis& axis : axes) farthest = std::max(farthest, 2 * (std::abs(axis.first) + axis.extent));
  launch_walk(planner, walk, on_cpu(problem) ? 2 : std::min<std::int64_t>(8, 32 / bytes), 2,
              {.file = "layout/pad.metal",
               .kernel = "pad",
               .macros = {{"ELEMENT", word_of(bytes)},
                          {"MODE", is_constant ? "Mode::constant_value" : "Mode::" + problem.text("mode")}},
               .arguments = {box.output, box.input, bytes_of(axes), bytes_of(value_of(problem), width)},
               .threadgroup = {threadgroup_setting(planner, 256)},
               .largest_index = farthest});
}

/// Peels the borders off one axis after another. What is left is a plain copy.
void plan_borders(Planner& planner) {
  const OpProblem& problem = planner.problem();
  Box inside = whole_box(planner);
  Operand source = inside.input;
  for (std::size_t axis = 0; axis < inside.first.size(); ++axis) {
    const std::int64_t extent = inside.output.shape()[axis];
    const std::int64_t start = std::clamp<std::int64_t>(-inside.first[axis], 0, extent);
    const std::int64_t end = std::clamp(inside.input.shape()[axis] - inside.first[axis], start, extent);
    for (const Box& border : {inside.narrow(axis, 0, start), inside.narrow(axis, end, extent - end)}) {
      if (problem.text("mode") == "constant") {
        planner.fill(border.output, value_of(problem));
      } else {
        launch_box(planner, border);
      }
    }
    inside = inside.narrow(axis, start, end - start);
    source = narrowed(source, axis, inside.first[axis], end - start);
  }
  planner.copy(inside.output, source);
}

}  // namespace

void add_padding_ops(Definitions& ops) {
  ops.push_back({.name = "pad",
                 .inputs = {{"input"}, {"value", OpDefinition::Input::Kind::array_or_number}},
                 .attributes = {{"pad", {}}, {"mode", std::string("constant")}},
                 .infer = infer_pad,
                 .variants = {{.name = "borders", .plan = plan_borders, .suits = on_cpu},
                              {"one_pass", [](Planner& planner) { launch_box(planner, whole_box(planner)); }}}});
}

Tensor pad(const Tensor& input, const std::vector<std::int64_t>& pad, std::string_view mode, Scalar value,
           const OpOptions& options) {
  static const Op op = Op::find("pad");
  return op({input, value}, {{"pad", pad}, {"mode", std::string(mode)}}, options)[0];
}

}  // namespace metalloid::ops
