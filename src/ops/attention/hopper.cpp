// The host's side of kernels/attention/hopper.metal.
#include "ops/attention/attention.h"
#include "ops/support/checks.h"
#include "ops/support/tensor_maps.h"

#include <algorithm>
#include <numbers>

namespace metalloid::ops {
namespace {

constexpr std::int64_t kTileQueries = 128;
constexpr std::int64_t kMaxCount = std::int64_t{1} << 28;

struct Arguments {
  std::int32_t queries, keys;
  std::int32_t behind, ahead;
  float scale;
  std::int32_t query_tiles;
  std::int32_t all_heads, heads, sharing;
  std::int32_t band;
};

std::int64_t count_groups(const Attention& attention) {
  return product(attention.batch) * attention.heads * ceil_div(attention.queries, kTileQueries);
}

}  // namespace

bool supports_hopper(const OpProblem& problem, const Attention& attention) {
  const bool has_shape =
      attention.depth > 0 && attention.value_depth % 8 == 0 && std::max(attention.depth, attention.value_depth) <= 256;
  return backends::cuda::is_hopper(problem.device) && attention.dtype != DType::float32 && !attention.has_mask &&
         has_shape && attention.scale > 1e-30 &&
         std::max({attention.queries, attention.keys, count_groups(attention)}) < kMaxCount;
}

void launch_hopper(Planner& planner, const Attention& attention, const AttentionOperands& operands) {
  constexpr std::int64_t kKeyBytesInL2 = std::int64_t{16} << 20;
  const std::int64_t depth = ceil_div(std::max(attention.depth, attention.value_depth), 64) * 64;
  const std::int64_t keys = depth <= 128 ? planner.setting("tile_keys", 128, {64, 128}) : 64;
  const std::int64_t band =
      std::clamp<std::int64_t>(kKeyBytesInL2 / (4 * depth * attention.keys), 1, 64) * attention.sharing();
  const std::int64_t all_heads = product(attention.batch) * attention.heads;
  const auto narrow = [](std::int64_t count) { return static_cast<std::int32_t>(count); };
  const Arguments arguments{.queries = narrow(attention.queries),
                            .keys = narrow(attention.keys),
                            .behind = narrow(attention.behind),
                            .ahead = narrow(attention.ahead),
                            .scale = static_cast<float>(attention.scale * std::numbers::log2e),
                            .query_tiles = narrow(ceil_div(attention.queries, kTileQueries)),
                            .all_heads = narrow(all_heads),
                            .heads = narrow(attention.heads),
                            .sharing = narrow(attention.sharing()),
                            .band = narrow(std::min(band, all_heads))};
  const Operand query = mappable(planner, operands.query);
  const Operand key = mappable(planner, operands.key);
  const Operand value = mappable(planner, operands.value);
  const bool is_direct = can_be_mapped(operands.out);
  const Operand out = is_direct ? operands.out : planner.scratch(operands.out.shape(), attention.dtype);
  launch(planner, {.file = "attention/hopper.metal",
                   .kernel = "attention_hopper",
                   .macros = {{"T", attention.dtype}, {"DEPTH", depth}, {"KEYS", keys}},
                   .arguments = {Bytes::of(arguments), query, key, value, out},
                   .groups = count_groups(attention),
                   .threadgroup = {384},
                   .derived = {map_of(query, {1, 1, 64, 64}), map_of(key, {1, 1, keys, 64}),
                               map_of(value, {1, 1, keys, 64}), map_of(out, {1, 1, 16, 64})},
                   .is_native = true});
  if (!is_direct) planner.copy(operands.out, out);
}

}  // namespace metalloid::ops
