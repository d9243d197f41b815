// The products' definitions. They differ only in their names, their inputs' ranks and what they add.
#include "ops/builtin_ops.h"
#include "ops/matmul/variants.h"
#include "ops/support/checks.h"

#include <metalloid/ops/matmul.hpp>

#include <algorithm>
#include <cmath>

namespace metalloid::ops {
namespace {

using Kind = OpDefinition::Input::Kind;

struct Ranks {
  std::size_t least = 1;
  std::size_t most = tensor::kMaxRank;
};

constexpr Ranks kVector{1, 1};
constexpr Ranks kMatrix{2, 2};
constexpr Ranks kStack{3, 3};

struct Form {
  std::string name;
  std::vector<OpDefinition::Input> inputs;
  /// Which input each role is, and the op's own transposes.
  ProductCall call;
  Ranks a;
  Ranks b;
  decltype(OpDefinition::attributes) attributes = {};
};

/// An integer product takes an integer exactly, and truncates a real number, as PyTorch does.
Scalar factor(const OpProblem& problem, std::string_view name, DType dtype) {
  if (!problem.has(name)) return 1;
  const double value = problem.number(name);
  if (is_floating(dtype)) return value;
  if (const auto* whole = std::get_if<std::int64_t>(&problem.attributes.find(name)->second)) return *whole;
  if (!(std::abs(value) < 0x1p63)) refuse(problem, "expected {} to fit in an integer, but got {}", name, value);
  return static_cast<std::int64_t>(value);
}

std::string activation_function(const OpProblem& problem, DType dtype) {
  constexpr auto kNames = std::to_array<std::string_view>({"relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"});
  const std::string& name = problem.text("activation");
  if (name == "none") return {};
  if (std::ranges::count(kNames, name) == 0) {
    refuse(problem, "expected none, relu, gelu, gelu_tanh, silu, sigmoid or tanh for activation, but got '{}'", name);
  }
  require_floating(problem, "a product with an activation", dtype);
  return "op::" + name;
}

ProductCall read_call(const Form& form, const OpProblem& problem) {
  ProductCall call = form.call;
  for (std::optional<std::size_t>& input : call.inputs) {
    if (input && !problem.has_input(*input)) input.reset();
  }
  const DType dtype = problem.input(0).dtype;
  call.alpha = factor(problem, "alpha", dtype);
  call.beta = factor(problem, "beta", dtype);
  if (problem.has("trans_a")) call.transposes_a = problem.flag("trans_a");
  if (problem.has("trans_b")) call.transposes_b = problem.flag("trans_b");
  if (problem.has("activation")) call.activation = activation_function(problem, dtype);
  return call;
}

bool broadcasts_to(const Shape& shape, const Shape& target) {
  const auto fits = [](std::int64_t from, std::int64_t to) { return from == 1 || from == to; };
  return shape.size() <= target.size() && std::equal(shape.rbegin(), shape.rend(), target.rbegin(), fits);
}

Shape result_shape(const Form& form, const OpProblem& problem, const ProductCall& call) {
  const std::size_t first = call.inputs[kA].value_or(0);
  const std::size_t second = call.inputs[kB].value_or(0);
  require_rank(problem, form.inputs[first].name, problem.input(first), form.a.least, form.a.most);
  require_rank(problem, form.inputs[second].name, problem.input(second), form.b.least, form.b.most);
  const auto refuse_shapes = [&](std::string_view expected) {
    refuse(problem, "expected {} and {} to have {}, but got the shapes {} and {}", form.inputs[first].name,
           form.inputs[second].name, expected, tuple_text(problem.input(first).shape),
           tuple_text(problem.input(second).shape));
  };

  // Each becomes (batch..., outer, inner), or stays (inner).
  Shape a = problem.input(first).shape;
  Shape b = problem.input(second).shape;
  if (a.size() > 1 && call.transposes_a) std::iter_swap(a.end() - 1, a.end() - 2);
  if (b.size() > 1 && !call.transposes_b) std::iter_swap(b.end() - 1, b.end() - 2);
  if (a.back() != b.back()) refuse_shapes(fmt::format("one inner size, not {} and {}", a.back(), b.back()));
  if (form.a.least == kStack.least && a[0] != b[0]) refuse_shapes("one batch size");

  Shape outer;
  for (Shape* shape : {&a, &b}) {
    shape->pop_back();
    if (shape->empty()) continue;
    outer.push_back(shape->back());
    shape->pop_back();
  }
  const auto agree = [](std::int64_t x, std::int64_t y) { return x == y || x == 1 || y == 1; };
  const auto shared = static_cast<std::ptrdiff_t>(std::min(a.size(), b.size()));
  if (!std::equal(a.rbegin(), a.rbegin() + shared, b.rbegin(), agree)) refuse_shapes("batches that broadcast together");
  Shape shape = broadcast_shapes(problem, a, b);
  shape.insert(shape.end(), outer.begin(), outer.end());
  return shape;
}

Layout infer(const Form& form, const OpProblem& problem) {
  const DType dtype = problem.input(0).dtype;
  if (!is_floating(dtype) && !is_integer(dtype)) {
    refuse(problem, "expected an integer or floating-point type for {}, but got {}", form.inputs[0].name,
           to_string(dtype));
  }
  for (std::size_t i = 1; i < form.inputs.size(); ++i) {
    if (!problem.has_input(i)) continue;
    require_dtype(problem, fmt::format("{}, as for {}", form.inputs[i].name, form.inputs[0].name),
                  problem.input(i).dtype, dtype);
  }
  const ProductCall call = read_call(form, problem);
  Shape shape = result_shape(form, problem, call);
  for (const Role role : {kC, kBias}) {
    const std::optional<std::size_t> input = call.inputs[role];
    if (!input || broadcasts_to(problem.input(*input).shape, shape)) continue;
    refuse(problem, "expected {} to broadcast to the result's shape {}, but got {}", form.inputs[*input].name,
           tuple_text(shape), tuple_text(problem.input(*input).shape));
  }
  return {std::move(shape), dtype};
}

}  // namespace

void add_matmul_ops(Definitions& ops) {
  const ProductCall plain{{0, 1}};
  const ProductCall added{{1, 2, 0}};
  const decltype(Form::attributes) factors{{"alpha", std::int64_t{1}}, {"beta", std::int64_t{1}}};
  auto gemm_attributes = factors;
  gemm_attributes.insert({{"trans_a", false}, {"trans_b", false}, {"activation", std::string("none")}});
  const std::vector<Form> forms{
      {"dot", {{"input"}, {"tensor"}}, plain, kVector, kVector},
      {"mv", {{"input"}, {"vec"}}, plain, kMatrix, kVector},
      {"mm", {{"input"}, {"mat2"}}, plain, kMatrix, kMatrix},
      {"bmm", {{"input"}, {"mat2"}}, plain, kStack, kStack},
      {"matmul", {{"input"}, {"other"}}, plain, {}, {}},
      {"addmv", {{"input"}, {"mat"}, {"vec"}}, added, kMatrix, kVector, factors},
      {"addmm", {{"input"}, {"mat1"}, {"mat2"}}, added, kMatrix, kMatrix, factors},
      {"baddbmm", {{"input"}, {"batch1"}, {"batch2"}}, added, kStack, kStack, factors},
      {"linear",
       {{"input"}, {"weight"}, {"bias", Kind::optional_array}},
       {.inputs = {0, 1, std::nullopt, 2}, .transposes_b = true},
       {},
       {1, 2}},
      {"gemm",
       {{"a"}, {"b"}, {"c", Kind::optional_array}, {"bias", Kind::optional_array}},
       {{0, 1, 2, 3}},
       {2},
       {2},
       gemm_attributes},
  };
  for (const Form& form : forms) {
    const ProductReader read = [form](const OpProblem& problem) { return read_call(form, problem); };
    const bool takes_matrices = form.a.most > 1 || form.b.most > 1;
    ops.push_back({.name = form.name,
                   .inputs = form.inputs,
                   .attributes = form.attributes,
                   .infer = [form](const OpProblem& problem) { return std::vector{infer(form, problem)}; },
                   .variants = product_variants(read, takes_matrices)});
  }
}

Tensor dot(const Tensor& input, const Tensor& tensor, const OpOptions& options) {
  static const Op op = Op::find("dot");
  return op({input, tensor}, {}, options)[0];
}

Tensor mv(const Tensor& input, const Tensor& vec, const OpOptions& options) {
  static const Op op = Op::find("mv");
  return op({input, vec}, {}, options)[0];
}

Tensor mm(const Tensor& input, const Tensor& mat2, const OpOptions& options) {
  static const Op op = Op::find("mm");
  return op({input, mat2}, {}, options)[0];
}

Tensor bmm(const Tensor& input, const Tensor& mat2, const OpOptions& options) {
  static const Op op = Op::find("bmm");
  return op({input, mat2}, {}, options)[0];
}

Tensor matmul(const Tensor& input, const Tensor& other, const OpOptions& options) {
  static const Op op = Op::find("matmul");
  return op({input, other}, {}, options)[0];
}

Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec, const AddmmParameters& factors,
             const OpOptions& options) {
  static const Op op = Op::find("addmv");
  return op({input, mat, vec}, {{"alpha", factors.alpha}, {"beta", factors.beta}}, options)[0];
}

Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, const AddmmParameters& factors,
             const OpOptions& options) {
  static const Op op = Op::find("addmm");
  return op({input, mat1, mat2}, {{"alpha", factors.alpha}, {"beta", factors.beta}}, options)[0];
}

Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, const AddmmParameters& factors,
               const OpOptions& options) {
  static const Op op = Op::find("baddbmm");
  return op({input, batch1, batch2}, {{"alpha", factors.alpha}, {"beta", factors.beta}}, options)[0];
}

Tensor linear(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias, const OpOptions& options) {
  static const Op op = Op::find("linear");
  return op({input, weight, bias}, {}, options)[0];
}

Tensor gemm(const Tensor& a, const Tensor& b, const GemmParameters& terms, const OpOptions& options) {
  static const Op op = Op::find("gemm");
  return op({a, b, terms.c, terms.bias},
            {{"alpha", terms.alpha},
             {"beta", terms.beta},
             {"trans_a", terms.trans_a},
             {"trans_b", terms.trans_b},
             {"activation", terms.activation}},
            options)[0];
}

}  // namespace metalloid::ops
