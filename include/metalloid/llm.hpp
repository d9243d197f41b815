// A decoder for Llama, Qwen2.5, Qwen3 and Gemma3. It takes and gives token ids.
#pragma once

#include <metalloid/device.hpp>
#include <metalloid/dtype.hpp>
#include <metalloid/export.hpp>
#include <metalloid/tensor.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace metalloid::detail {
struct Access;
struct CacheState;
struct GenerationState;
struct ModelState;
}  // namespace metalloid::detail

namespace metalloid::llm {

using Token = std::int32_t;

struct LoadOptions {
  /// By default, `Device::best()`.
  std::optional<Device> device = {};
  /// Of the weights and the cache: float32, float16 or bfloat16. By default, the one that the weights have.
  std::optional<DType> dtype = {};
  /// 4 or 8 quantises the matrices while they load. 0 leaves them as they are stored.
  int bits = 0;
  /// The weights that share a scale, if `bits` is given: 32, 64 or 128.
  int group_size = 64;
};

struct ModelInfo {
  /// The `model_type` of the text model: "llama", "qwen2", "qwen3" or "gemma3_text".
  std::string architecture;
  DType dtype = DType::float32;
  /// The fewest that any matrix has, or 0 if none is quantised.
  int bits = 0;
  std::int64_t vocabulary = 0;
  /// The most tokens in a prompt and its answer together.
  std::int64_t context = 0;
  /// The `eos_token_id` of generation_config.json, or else of config.json.
  std::vector<Token> stop_tokens;
  std::size_t weight_bytes = 0;
};

/// One sequence to continue.
struct Request {
  std::vector<Token> prompt;
  /// Fewer come if a stop token does, or the context ends.
  std::int64_t max_tokens = 256;
  /// 0 takes the likeliest token. Otherwise the logits are divided by it, and then `top_k` and `top_p` apply in turn.
  float temperature = 0;
  /// Draws from this many of the likeliest tokens. 0 is no limit.
  std::int32_t top_k = 0;
  /// Draws from the fewest likeliest tokens that have this much of the probability.
  float top_p = 1;
  std::uint64_t seed = 0;
  /// One of these is the last token of the answer. By default they are the model's.
  std::optional<std::vector<Token>> stop_tokens = {};
};

/// Keeps the keys and values of a generation for the next, which skips the tokens that its prompts still start with.
/// It grows as needed, and serves one generation at a time. Copies of a Cache share it.
class METALLOID_API Cache {
 public:
  Cache();

  /// The device memory that it holds.
  std::size_t bytes() const;

 private:
  friend struct detail::Access;

  std::shared_ptr<detail::CacheState> state_;
};

/// Why a sequence has ended. New reasons are added at the end.
enum class Finish : std::uint8_t { stop_token, max_tokens, context, cancelled };

/// Tokens as they come. The device runs a few steps ahead of `next`, and stops when the last copy of this is gone.
class METALLOID_API Generation {
 public:
  struct Output {
    /// The index of its request.
    std::size_t sequence = 0;
    Token token = 0;
  };

  struct Statistics {
    /// Of all the sequences together, as are the other counts.
    std::int64_t prompt_tokens = 0;
    /// The part of `prompt_tokens` that the cache had already.
    std::int64_t reused_tokens = 0;
    std::int64_t generated_tokens = 0;
    /// On the device's clock: up to each sequence's first token, and from there to the latest token.
    std::chrono::duration<double> prompt_time = {};
    std::chrono::duration<double> decode_time = {};
  };

  /// Waits for a token. There is none once every sequence has ended. The first call reads the prompts.
  std::optional<Output> next() const;
  /// Ends every sequence, or one. Any thread may call it, even during `next`.
  void cancel() const;
  void cancel(std::size_t sequence) const;

  /// It is empty until `next` has given the sequence's last token, or the sequence is cancelled.
  std::optional<Finish> finish(std::size_t sequence = 0) const;
  Statistics statistics() const;

 private:
  friend struct detail::Access;
  Generation() = default;

  std::shared_ptr<detail::GenerationState> state_;
};

/// Weights on a device. Any number of threads may generate with one model at once.
class METALLOID_API Model {
 public:
  /// Reads a Hugging Face folder: config.json, and one safetensors file or an index of several.
  static Model load(const std::filesystem::path& folder, const LoadOptions& options = {});

  Device device() const;
  const ModelInfo& info() const;

  /// The new tokens.
  std::vector<Token> generate(const Request& request, const std::optional<Cache>& cache = {}) const;
  /// Checks the requests, which then run as one batch.
  Generation start(const std::vector<Request>& requests, const std::optional<Cache>& cache = {}) const;

  /// float32 of shape (tokens, vocabulary). Row `i` scores the token that follows `tokens[i]`.
  Tensor logits(const std::vector<Token>& tokens) const;

 private:
  friend struct detail::Access;
  Model() = default;

  std::shared_ptr<const detail::ModelState> state_;
};

}  // namespace metalloid::llm
