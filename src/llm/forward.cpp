#include "llm/forward.h"

#include "llm/attention.h"
#include "llm/projection.h"
#include "llm/sampler.h"

#include <algorithm>
#include <bit>
#include <deque>

namespace metalloid::llm {
namespace {

using detail::ModelState;

struct Cap {
  std::uint32_t vocabulary;
  float limit;
};

/// Some tokens on their way through the layers. The residual is float32, whatever the weights are.
class Pass {
 public:
  Pass(const ModelState& model, Encoder& encoder, std::int64_t count)
      : config_(model.config),
        weights_(model.weights),
        encoder_(encoder),
        count_(count),
        residual_(encoder.scratch("residual", {count, config_.hidden_size}, DType::float32)) {}

  void start(const Tensor& tokens, std::int64_t token_stride) {
    embed(encoder_, weights_.embedding, weights_.embedding_scale, tokens, token_stride, residual_);
  }

  /// The queries, keys and values of a layer.
  Tensor before_attention(const LayerWeights& layer) {
    Tensor product = vectors("heads", layer.attention_in.rows, layer.attention_in);
    project(encoder_, {layer.attention_in, residual_, product, layer.attention_norm, config_.epsilon});
    return product;
  }

  void after_attention(const LayerWeights& layer, const Tensor& attended) {
    add_to_residual(layer.attention_out, attended, layer.attention_out_norm);
    const Tensor gated = vectors("gated", config_.mlp_size, layer.down);
    project(encoder_, {layer.gate, residual_, gated, layer.mlp_norm, config_.epsilon, &layer.up, config_.activation});
    add_to_residual(layer.down, gated, layer.mlp_out_norm);
  }

  void finish(const Tensor& logits) {
    constexpr std::uint32_t kThreads = 256;
    project(encoder_, {weights_.head, residual_, logits, weights_.final_norm, config_.epsilon});
    if (config_.logit_cap == 0) return;
    const Cap cap{static_cast<std::uint32_t>(config_.vocabulary), config_.logit_cap};
    encoder_.launch({.kernel = "cap_logits",
                     .arguments = {Bytes::of(cap), logits},
                     .groups = {groups_for(config_.vocabulary, kThreads), groups_for(count_)},
                     .threads = kThreads});
  }

  /// Scratch memory with a row for each token, of the type that suits that matrix.
  Tensor vectors(std::string_view name, std::int64_t length, const Matrix& matrix) {
    return encoder_.scratch(name, {count_, length}, best_vector_type(matrix, count_));
  }

 private:
  void add_to_residual(const Matrix& matrix, const Tensor& input, const std::optional<Tensor>& norm) {
    const Tensor output = norm ? vectors("addend", matrix.rows, matrix) : residual_;
    project(encoder_, {.matrix = matrix, .input = input, .output = output, .accumulates = !norm});
    if (norm) rms_norm(encoder_, output, *norm, config_.epsilon, residual_, true);
  }

  const Config& config_;
  const Weights& weights_;
  Encoder& encoder_;
  std::int64_t count_;
  Tensor residual_;
};

/// On a GPU, as many tokens as keep the scratch memory near a twentieth of the weights. The CPU's must stay in its
/// cache.
std::int64_t chunk_length(const ModelState& model) {
  if (model.device.info().backend == "cpu") return 128;
  const Config& config = model.config;
  const std::int64_t elements = (4 * config.hidden_size) + (3 * config.mlp_size) +
                                (((4 * config.heads) + (2 * config.key_heads)) * config.head_size);
  const std::size_t bytes = static_cast<std::size_t>(elements) * size_of(model.weights.dtype);
  return std::clamp<std::int64_t>(static_cast<std::int64_t>(std::bit_floor(model.weights.bytes / 20 / bytes)), 256,
                                  2048);
}

}  // namespace

std::int64_t read_prompt(const ModelState& model, const Stream& stream, const KeyValues& cache, const Prompt& prompt,
                         const std::function<bool()>& is_wanted) {
  // The host stays only this far ahead, so that cancelling is soon felt.
  constexpr std::size_t kQueuedLayers = 2;
  const Config& config = model.config;
  const std::int64_t total = std::ssize(prompt.tokens);
  const std::int64_t chunk = chunk_length(model);
  Encoder encoder(stream, model.for_gpu);
  std::deque<Event> queued;

  for (std::int64_t done = 0; done < total; done += chunk) {
    const std::int64_t count = std::min(chunk, total - done);
    const Tensor tokens = encoder.scratch("tokens", {count}, DType::int32);
    stream.write(tokens.buffer(),
                 prompt.tokens.subspan(static_cast<std::size_t>(done), static_cast<std::size_t>(count)));
    Pass pass(model, encoder, count);
    pass.start(tokens, 1);
    for (std::size_t i = 0; i < config.layers.size(); ++i) {
      for (; queued.size() > kQueuedLayers; queued.pop_front()) queued.front().wait();
      if (!is_wanted()) return done;
      const LayerWeights& layer = model.weights.layers[i];
      std::optional<Tensor> attended;
      // Only the logits depend on the last layer's results.
      if (prompt.logits || i + 1 < config.layers.size()) {
        attended = encoder.scratch("attended", {count, layer.attention_out.columns}, model.weights.dtype);
      }
      attend_to_prompt(encoder,
                       {config, model.weights, i, cache.layer(i).slice(0, prompt.sequence, prompt.sequence + 1)},
                       pass.before_attention(layer), prompt.position + done, attended);
      if (attended) pass.after_attention(layer, *attended);
      queued.push_back(stream.record());
    }
    if (prompt.logits) pass.finish(prompt.logits->slice(0, done, done + count));
  }
  return total;
}

Graph record_step(const ModelState& model, const Stream& stream, const KeyValues& cache, const Tensor& sequences,
                  std::int64_t longest, bool all_greedy) {
  const Config& config = model.config;
  const std::int64_t count = sequences.shape()[0];
  Graph graph(model.device);
  Encoder encoder(stream, model.for_gpu, &graph);
  Pass pass(model, encoder, count);
  pass.start(sequences, sizeof(Sequence) / sizeof(Token));
  for (std::size_t i = 0; i < config.layers.size(); ++i) {
    const LayerWeights& layer = model.weights.layers[i];
    const Tensor attended = pass.vectors("attended", layer.attention_out.columns, layer.attention_out);
    attend_to_cache(encoder, {config, model.weights, i, cache.layer(i)}, pass.before_attention(layer), sequences,
                    longest, attended);
    pass.after_attention(layer, attended);
  }
  const Tensor logits = encoder.scratch("logits", {count, config.vocabulary}, DType::float32);
  pass.finish(logits);
  choose_tokens(encoder, logits, sequences, all_greedy);
  return graph;
}

}  // namespace metalloid::llm
