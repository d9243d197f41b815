#include "ops/attention/attention.h"

#include "ops/builtin_ops.h"
#include "ops/support/checks.h"

#include <metalloid/ops/attention.hpp>

#include <algorithm>
#include <cmath>

namespace metalloid::ops {
namespace {

constexpr std::int64_t kMaxDepth = 512;
constexpr std::int64_t kMaxFlashDepth = 256;
enum Input : std::uint8_t { kQuery, kKey, kValue, kMask };

std::int64_t heads_of(const Shape& shape) { return shape.size() > 2 ? shape[shape.size() - 3] : 1; }

Shape batch_of(const Shape& shape) {
  return {shape.begin(), shape.end() - std::min<std::ptrdiff_t>(std::ssize(shape), 3)};
}

void read_heads(const OpProblem& problem, Attention& attention) {
  const auto [query, key, value] =
      std::array{heads_of(problem.input(kQuery).shape), heads_of(problem.input(kKey).shape),
                 heads_of(problem.input(kValue).shape)};
  if (key != value && key != 1 && value != 1)
    refuse(problem, "expected key and value to have as many heads, but got {} and {}", key, value);
  attention.key_heads = key == 1 ? value : key;
  attention.heads = query == 1 ? attention.key_heads : query;
  if (attention.heads == attention.key_heads || attention.key_heads == 1) return;
  if (!problem.flag("enable_gqa")) {
    refuse(problem, "expected {} heads for key, as enable_gqa is false, but got {}", query, attention.key_heads);
  }
  if (attention.key_heads == 0 || query % attention.key_heads != 0) {
    refuse(problem, "expected the heads of key to divide the {} of query, but got {}", query, attention.key_heads);
  }
}

void read_band(const OpProblem& problem, Attention& attention) {
  constexpr std::int64_t kFarthest = std::int64_t{1} << 60;
  const std::int64_t offset = problem.integer("query_offset");
  const std::int64_t window = problem.has("window") ? problem.integer("window") : kFarthest;
  if (window < 1 || window > kFarthest) refuse(problem, "expected a window from 1 to 2^60, but got {}", window);
  if (offset < -kFarthest / 2 || offset > kFarthest / 2)
    refuse(problem, "expected a query_offset within 2^59 of 0, but got {}", offset);
  attention.behind = std::clamp(window - 1 - offset, -attention.keys, attention.queries);
  attention.ahead =
      std::clamp(offset + (problem.flag("is_causal") ? 0 : window - 1), -attention.queries, attention.keys);
}

Shape result_shape(const OpProblem& problem, const Attention& attention, std::int64_t columns) {
  Shape shape = attention.batch;
  if (std::ranges::any_of(std::array{kQuery, kKey, kValue},
                          [&](Input input) { return problem.input(input).shape.size() > 2; })) {
    shape.push_back(attention.heads);
  }
  shape.insert(shape.end(), {attention.queries, columns});
  return shape;
}

Attention read(const OpProblem& problem) {
  const Layout& query = problem.input(kQuery);
  const Layout& key = problem.input(kKey);
  const Layout& value = problem.input(kValue);
  require_float32_or_less(problem, "query", query.dtype);
  Attention attention{.dtype = query.dtype, .batch = {}, .has_mask = problem.has_input(kMask)};
  for (const auto& [name, layout] : {std::pair{"query", &query}, {"key", &key}, {"value", &value}}) {
    require_dtype(problem, name, layout->dtype, query.dtype);
    require_rank(problem, name, *layout, 2, tensor::kMaxRank);
    attention.batch = broadcast_shapes(problem, attention.batch, batch_of(layout->shape));
  }
  read_heads(problem, attention);
  attention.queries = query.shape[query.shape.size() - 2];
  attention.keys = key.shape[key.shape.size() - 2];
  attention.depth = query.shape.back();
  attention.value_depth = value.shape.back();
  if (key.shape.back() != attention.depth || value.shape[value.shape.size() - 2] != attention.keys) {
    refuse(problem, "expected query, key and value to end in (L, E), (S, E) and (S, V), but got {}, {} and {}",
           tuple_text(query.shape), tuple_text(key.shape), tuple_text(value.shape));
  }
  if (std::max(attention.depth, attention.value_depth) > kMaxDepth) {
    refuse(problem, "expected heads of at most {} features, but got {}", kMaxDepth,
           std::max(attention.depth, attention.value_depth));
  }
  if (problem.number("dropout_p") != 0)
    refuse(problem, "expected a dropout_p of 0, but got {}", problem.number("dropout_p"));
  attention.scale = problem.has("scale")
                        ? problem.number("scale")
                        : 1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(attention.depth, 1)));
  read_band(problem, attention);
  if (attention.has_mask) {
    const Layout& mask = problem.input(kMask);
    if (mask.dtype != DType::boolean) require_float32_or_less(problem, "an attn_mask that is not bool", mask.dtype);
    tensor::broadcast_strides(problem.op, mask, result_shape(problem, attention, attention.keys));
  }
  return attention;
}

using Launcher = void (*)(Planner&, const Attention&, const AttentionOperands&);
using Test = bool (*)(const OpProblem&, const Attention&);

OpVariant variant(const char* name, Launcher launcher, Test supports, Test suits) {
  const auto plan = [launcher](Planner& planner) {
    const Attention attention = read(planner.problem());
    if (attention.keys == 0) return planner.fill(planner.output(0), 0);
    const auto bind = [&](Input input, std::int64_t heads) {
      return by_heads(planner, planner.input(input), attention.batch, heads, true);
    };
    std::optional<Operand> mask;
    if (attention.has_mask) {
      const Operand given = planner.input(kMask);
      const Shape shape = result_shape(planner.problem(), attention, attention.keys);
      const Operand whole = given.view(shape, tensor::broadcast_strides("", given.layout(), shape));
      mask = by_heads(planner, whole, attention.batch, attention.heads, false);
    }
    launcher(planner, attention,
             {bind(kQuery, attention.heads), bind(kKey, attention.key_heads), bind(kValue, attention.key_heads), mask,
              planner.output(0).view(
                  {product(attention.batch), attention.heads, attention.queries, attention.value_depth})});
  };
  const auto asking = [](Test test) {
    return [test](const OpProblem& problem) { return test(problem, read(problem)); };
  };
  return {name, plan, asking(supports), asking(suits)};
}

bool always(const OpProblem& /*problem*/, const Attention& /*attention*/) { return true; }

bool supports_flash(const OpProblem& /*problem*/, const Attention& attention) {
  return std::max(attention.depth, attention.value_depth) <= kMaxFlashDepth;
}

/// Otherwise most of each tile of queries would be padding.
bool fills_tiles(const OpProblem& problem, const Attention& attention) {
  return on_gpu(problem) && attention.queries > 8;
}

}  // namespace

Operand by_heads(Planner& planner, const Operand& input, const Shape& batch, std::int64_t heads,
                 bool needs_dense_rows) {
  const bool has_dense_rows = input.strides().back() == 1 || input.shape().back() <= 1;
  Operand operand = has_dense_rows || !needs_dense_rows ? input : planner.contiguous(input);
  const Shape inner = {heads, *(input.shape().end() - 2), input.shape().back()};
  Shape shape = batch;
  shape.insert(shape.end(), inner.begin(), inner.end());
  Strides strides = tensor::broadcast_strides(planner.problem().op, operand.layout(), shape);

  Shape merged = batch;
  Strides merged_strides(strides.begin(), strides.end() - 3);
  merge_axes(merged, {&merged_strides});
  const Shape result = {product(batch), inner[0], inner[1], inner[2]};
  if (merged.size() > 1) return planner.contiguous(operand.view(shape, strides)).view(result);
  strides.erase(strides.begin(), strides.end() - 3);
  strides.insert(strides.begin(), merged_strides[0]);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (result[axis] == 1) strides[axis] = 0;
  }
  return operand.view(result, strides);
}

void add_attention_ops(Definitions& ops) {
  ops.push_back({.name = "scaled_dot_product_attention",
                 .inputs = {{"query"}, {"key"}, {"value"}, {"attn_mask", OpDefinition::Input::Kind::optional_array}},
                 .attributes = {{"dropout_p", 0.0},
                                {"is_causal", false},
                                {"scale", std::nullopt},
                                {"enable_gqa", false},
                                {"window", std::nullopt},
                                {"query_offset", 0}},
                 .infer =
                     [](const OpProblem& problem) {
                       const Attention attention = read(problem);
                       return std::vector<Layout>{
                           {result_shape(problem, attention, attention.value_depth), attention.dtype}};
                     },
                 .variants = {variant("hopper", launch_hopper, supports_hopper, fills_tiles),
                              variant("flash", launch_flash, supports_flash, fills_tiles),
                              variant("split_keys", launch_split_keys, always, always)}});
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionParameters& parameters, const OpOptions& options) {
  static const Op op = Op::find("scaled_dot_product_attention");
  Attributes attributes = {{"is_causal", parameters.is_causal},
                           {"enable_gqa", parameters.enable_gqa},
                           {"query_offset", parameters.query_offset}};
  if (parameters.scale) attributes["scale"] = *parameters.scale;
  if (parameters.window) attributes["window"] = *parameters.window;
  return op({query, key, value, parameters.attn_mask}, attributes, options)[0];
}

}  // namespace metalloid::ops
