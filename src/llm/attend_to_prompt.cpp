#include "llm/attention.h"
#include "llm/heads.h"
#include "llm/panels.h"

#include <algorithm>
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
       .groups = {groups_for(tokens)},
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
    encoder.launch({.kernel = "attend_prompt_cpu",
                    .macros = macros,
                    .arguments = {Bytes::of(prompt), queries, line, *output},
                    .groups = {groups_for(config.key_heads), groups_for(tokens * config.heads / config.key_heads, 32)},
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

}  // namespace metalloid::llm
