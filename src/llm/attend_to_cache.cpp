#include "llm/attention.h"
#include "llm/heads.h"
#include "llm/projection.h"

#include <algorithm>
#include <bit>
#include <numbers>

namespace metalloid::llm {
namespace {

struct Attention {
  std::int32_t slots;
  std::int32_t window;
  std::int32_t parts;
  float gain;
  float epsilon;
  float scale;
};

struct Split {
  std::int64_t queries;
  std::int64_t parts;
  std::uint32_t threads = 256;
};

/// A short context is bound by latency, so each query gets a threadgroup and nothing is joined. A long one is bound by
/// memory, so queries share their loads, and the keys are split among all the multiprocessors.
Split choose_split(const Encoder& encoder, const Config& config, std::int64_t sequences, std::int64_t keys) {
  constexpr std::int64_t kMaxParts = 32;
  constexpr std::int64_t kShortContext = 256;
  constexpr std::int64_t kShortestPart = 32;
  const std::int64_t units = std::max<std::int64_t>(encoder.device().info().compute_units, 32);
  const bool is_short = keys <= kShortContext;
  if (is_short && sequences * config.heads <= 2 * units) {
    // On Metal, a kernel with this many registers may not get 512 threads.
    return {1, 1, encoder.device().info().backend == "cuda" && config.head_size <= 128 ? 512U : 256U};
  }

  const auto groups = [&](std::int64_t queries) { return sequences * config.heads / queries; };
  std::int64_t queries = std::clamp<std::int64_t>(512 / config.head_size, 1, 4);
  while (queries > 1 && ((config.heads / config.key_heads) % queries != 0 || groups(queries) * kMaxParts < units / 2)) {
    --queries;
  }
  const std::int64_t parts = std::min(units / groups(queries), keys / kShortestPart);
  return {queries, is_short ? 1 : std::clamp<std::int64_t>(parts, 1, kMaxParts)};
}

/// On the CPU, the keys are never split. Queries that share a threadgroup share the loading of a key, which costs about
/// as much as one of them, but leave fewer threadgroups for the cores.
Split split_for_cpu(const Encoder& encoder, const Config& config, std::int64_t sequences) {
  constexpr std::int64_t kMostQueries = 4;
  const auto time_with = [&](std::int64_t queries) {
    return ceil_div(sequences * config.heads / queries, encoder.device().info().compute_units) * (queries + 1);
  };
  std::int64_t best = 1;
  for (std::int64_t queries = 2; queries <= kMostQueries; ++queries) {
    if ((config.heads / config.key_heads) % queries == 0 && time_with(queries) <= time_with(best)) best = queries;
  }
  return {best, 1, 32};
}

}  // namespace

void attend_to_cache(Encoder& encoder, const AttentionLayer& layer, const Tensor& product, const Tensor& sequences,
                     std::int64_t longest, const Tensor& output) {
  const Config& config = layer.config;
  const std::int64_t count = product.shape()[0];
  const std::int64_t window = window_of(layer);
  const Split split = encoder.for_gpu() ? choose_split(encoder, config, count, std::min(longest, window))
                                        : split_for_cpu(encoder, config, count);
  const bool is_split = split.parts > 1;
  const Tensor results =
      is_split ? encoder.scratch("parts", {count * config.heads, split.parts, config.head_size + 2}, DType::float32)
               : output;

  const std::int64_t width = move_width(config.head_size, layer.weights.dtype);
  const std::int64_t packs = config.head_size / width;
  const Heads heads(layer, product);
  std::map<std::string, Macro> macros = heads.macros;
  macros.insert({{"OUT", results.dtype()},
                 {"QUERIES", split.queries},
                 {"WIDTH", width},
                 {"TEAM", std::min<std::uint64_t>(std::bit_ceil(static_cast<std::uint64_t>(packs)), 32)},
                 {"STEPS", packs <= 32 ? 4 : 2},
                 {"SPLIT", is_split}});
  const Attention attention{.slots = narrow(layer.cache.shape()[2]),
                            .window = narrow(window),
                            .parts = narrow(split.parts),
                            .gain = heads.gain,
                            .epsilon = config.epsilon,
                            .scale = config.score_scale * std::numbers::log2e_v<float>};
  encoder.launch({.kernel = encoder.for_gpu() ? "attend" : "attend_cpu",
                  .macros = macros,
                  .arguments = {Bytes::of(attention), sequences, heads.frequencies, heads.query_norm, heads.key_norm,
                                product, layer.cache, results},
                  .groups = {groups_for(split.parts), groups_for(config.heads, split.queries), groups_for(count)},
                  .threads = split.threads});
  if (!is_split) return;

  macros.insert_or_assign("OUT", output.dtype());
  encoder.launch({.kernel = "join_parts",
                  .file = "llm/attend.metal",
                  .macros = macros,
                  .arguments = {Bytes::of(attention.parts), results, output},
                  .groups = {groups_for(count * config.heads), groups_for(config.head_size, 32)},
                  .threads = 32});
}

}  // namespace metalloid::llm
