#include "llm/attention.h"

#include "llm/panels.h"
#include "llm/projection.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numbers>

namespace metalloid::llm {
namespace {

struct Chunk {
  std::int32_t tokens;
  std::int32_t first_position;
  std::int32_t first_slot;
  std::int32_t slots;
  float gain;
  float epsilon;
};

/// As in kernels/llm/attend_prompt_cpu.metal.
struct PromptOnCpu {
  std::int32_t tokens;
  std::int32_t past;
  std::int32_t slots;
  std::int32_t window;
  float scale;
};

struct Attention {
  std::int32_t slots;
  std::int32_t window;
  std::int32_t parts;
  float gain;
  float epsilon;
  float scale;
};

std::int32_t narrow(std::int64_t count) { return static_cast<std::int32_t>(count); }

/// The keys that a query sees at most.
std::int64_t window_of(const AttentionLayer& layer) {
  constexpr std::int64_t kNoLimit = std::numeric_limits<std::int32_t>::max();
  const std::int64_t window = layer.config.layers[layer.index].window;
  return window == 0 ? kNoLimit : std::min(window, kNoLimit);
}

/// What kernels/llm/heads.h needs.
struct Heads {
  Heads(const AttentionLayer& layer, const Tensor& product)
      : gain(layer.config.rotations[layer.config.layers[layer.index].rotation].gain),
        frequencies(layer.weights.frequencies[layer.config.layers[layer.index].rotation]),
        query_norm(layer.weights.layers[layer.index].query_norm.value_or(frequencies)),
        key_norm(layer.weights.layers[layer.index].key_norm.value_or(frequencies)),
        macros({{"T", layer.weights.dtype},
                {"IN", product.dtype()},
                {"HEADS", layer.config.heads},
                {"KEY_HEADS", layer.config.key_heads},
                {"HEAD_SIZE", layer.config.head_size},
                {"HEAD_NORM", layer.weights.layers[layer.index].query_norm.has_value()}}) {}

  float gain;
  Tensor frequencies;
  Tensor query_norm;
  Tensor key_norm;
  std::map<std::string, Macro> macros;
};

/// Calls `copy` with each run of the ring's slots that positions from `first` on have, and the same run of `line`.
template <typename Copy>
void for_each_run(const Tensor& ring, std::int64_t first, const Tensor& line, const Copy& copy) {
  const std::int64_t slots = ring.shape()[1];
  for (std::int64_t done = 0; done < line.shape()[1];) {
    const std::int64_t slot = (first + done) % slots;
    const std::int64_t run = std::min(line.shape()[1] - done, slots - slot);
    copy(ring.slice(1, slot, slot + run), line.slice(1, done, done + run));
    done += run;
  }
}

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
    return groups_for(sequences * config.heads / queries, encoder.device().info().compute_units) * (queries + 1);
  };
  std::int64_t best = 1;
  for (std::int64_t queries = 2; queries <= kMostQueries; ++queries) {
    if ((config.heads / config.key_heads) % queries == 0 && time_with(queries) <= time_with(best)) best = queries;
  }
  return {best, 1, 32};
}

}  // namespace

void attend_to_prompt(Encoder& encoder, const AttentionLayer& layer, const Tensor& product, std::int64_t position,
                      const std::optional<Tensor>& output) {
  const Config& config = layer.config;
  const DType dtype = layer.weights.dtype;
  const std::int64_t tokens = product.shape()[0];
  const std::int64_t window = window_of(layer);
  const Tensor ring = layer.cache.select(0, 0);
  const std::int64_t slots = ring.shape()[1];

  // The op needs its keys in one line. Once the ring wraps, that is a copy, from the first key that any query sees.
  const bool wraps = position + tokens > slots;
  const std::int64_t past = wraps ? std::min(position, window - 1) : position;
  const Tensor line =
      wraps ? encoder.scratch("keys", {2 * config.key_heads, past + tokens, config.head_size}, dtype) : ring;
  const Tensor queries = encoder.scratch("queries", {config.heads, tokens, config.head_size}, dtype);
  const Heads heads(layer, product);
  const Chunk chunk{narrow(tokens),          narrow(position), narrow(past),
                    narrow(line.shape()[1]), heads.gain,       config.epsilon};
  encoder.launch(
      {.kernel = "split_heads",
       .macros = heads.macros,
       .arguments = {Bytes::of(chunk), heads.frequencies, heads.query_norm, heads.key_norm, product, queries, line},
       .groups = {groups_for(tokens, 1)},
       .threads = encoder.for_gpu() ? 256U : 32U});
  if (wraps) {
    for_each_run(ring, position - past, line.slice(1, 0, past),
                 [](const Tensor& in_ring, const Tensor& in_line) { in_line.copy_from(in_ring); });
    const std::int64_t kept = std::min(tokens, slots);
    for_each_run(ring, position + tokens - kept, line.slice(1, -kept, {}),
                 [](const Tensor& in_ring, const Tensor& in_line) { in_ring.copy_from(in_line); });
  }
  if (!output) return;

  if (!encoder.for_gpu()) {
    const PromptOnCpu prompt{chunk.tokens, chunk.first_slot, chunk.slots, narrow(window),
                             config.score_scale * std::numbers::log2e_v<float>};
    std::map<std::string, Macro> macros = heads.macros;
    macros.merge(Block(encoder.device()).macros());
    encoder.launch(
        {.kernel = "attend_prompt_cpu",
         .macros = macros,
         .arguments = {Bytes::of(prompt), queries, line, *output},
         .groups = {groups_for(config.key_heads, 1), groups_for(tokens * config.heads / config.key_heads, 32)},
         .threads = 32});
    return;
  }

  const Tensor seen = line.slice(1, 0, past + tokens);
  const Tensor by_head = encoder.scratch("attended heads", queries.shape(), dtype);
  encoder.call("scaled_dot_product_attention",
               {queries, seen.slice(0, 0, config.key_heads), seen.slice(0, config.key_heads, {})},
               {{"is_causal", true},
                {"enable_gqa", true},
                {"scale", double{config.score_scale}},
                {"query_offset", past},
                {"window", window}},
               by_head);
  output->reshape({tokens, config.heads, config.head_size}).copy_from(by_head.transpose(0, 1));
}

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

  const std::int64_t width = pack_width(config.head_size, layer.weights.dtype);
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
                  .groups = {groups_for(split.parts, 1), groups_for(config.heads, split.queries), groups_for(count, 1)},
                  .threads = split.threads});
  if (!is_split) return;

  macros.insert_or_assign("OUT", output.dtype());
  encoder.launch({.kernel = "join_parts",
                  .file = "llm/attend.metal",
                  .macros = macros,
                  .arguments = {Bytes::of(attention.parts), results, output},
                  .groups = {groups_for(count * config.heads, 1), groups_for(config.head_size, 32)},
                  .threads = 32});
}

}  // namespace metalloid::llm
