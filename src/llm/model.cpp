// Model's functions, which check what they are given.
#include "llm/model.h"

#include "core/environment.h"
#include "llm/forward.h"
#include "llm/generation.h"
#include "runtime/state.h"

#include <fmt/format.h>

#include <cmath>

namespace metalloid::llm {

using detail::Access;
using detail::ModelState;

namespace {

constexpr std::size_t kMaxSequences = 1024;

int fewest_bits(const Weights& weights) {
  int fewest = 0;
  const auto count = [&](const Matrix& matrix) {
    if (matrix.bits != 0 && (fewest == 0 || matrix.bits < fewest)) fewest = matrix.bits;
  };
  count(weights.embedding);
  count(weights.head);
  for (const LayerWeights& layer : weights.layers) {
    for (const Matrix* matrix : {&layer.attention_in, &layer.attention_out, &layer.gate, &layer.down}) count(*matrix);
  }
  return fewest;
}

void check_range(const Config& config, std::string_view what, const std::vector<Token>& tokens) {
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] >= 0 && tokens[i] < config.vocabulary) continue;
    throw IndexError(fmt::format("token {} at index {} of {} is out of range for the model's vocabulary of {}",
                                 tokens[i], i, what, config.vocabulary));
  }
}

void check_prompt(const Config& config, std::string_view name, const std::vector<Token>& tokens, bool needs_room) {
  if (tokens.empty()) throw ArgumentError(fmt::format("{} is empty: it needs at least one token", name));
  if (std::ssize(tokens) + (needs_room ? 1 : 0) > config.context) {
    throw ArgumentError(fmt::format("{} has {} tokens, which {} the model's context of {}", name, tokens.size(),
                                    std::ssize(tokens) > config.context ? "is past" : "leaves no room in",
                                    config.context));
  }
  check_range(config, name, tokens);
}

void check_request(const Config& config, std::string_view name, const Request& request) {
  const auto require = [](bool holds, std::string_view expected, auto value) {
    if (!holds) throw ArgumentError(fmt::format("expected {}, but got {}", expected, value));
  };
  require(request.max_tokens >= 0, "a max_tokens of 0 or more", request.max_tokens);
  require(std::isfinite(request.temperature) && request.temperature >= 0, "a finite temperature of 0 or more",
          request.temperature);
  require(request.top_k >= 0, "a top_k of 0 or more", request.top_k);
  require(request.top_p >= 0 && request.top_p <= 1, "a top_p from 0 to 1", request.top_p);
  check_prompt(config, name, request.prompt, request.max_tokens > 0);
  if (request.stop_tokens) check_range(config, "stop_tokens", *request.stop_tokens);
}

}  // namespace

Model Model::load(const std::filesystem::path& folder, const LoadOptions& options) {
  const Device device = options.device ? *options.device : Device::best();
  // The variable lets a machine with no GPU test the GPU's kernels.
  const bool for_gpu = device.info().backend != "cpu" || environment_number("METALLOID_LLM_GPU_KERNELS", 0, 1) == 1U;
  auto [config, weights] = load_folder(folder, device, options, !for_gpu);
  ModelInfo info{.architecture = config.architecture,
                 .dtype = weights.dtype,
                 .bits = fewest_bits(weights),
                 .vocabulary = config.vocabulary,
                 .context = config.context,
                 .stop_tokens = config.stop_tokens,
                 .weight_bytes = weights.bytes};
  return Access::make<Model>(std::make_shared<const ModelState>(
      ModelState{device, for_gpu, std::move(config), std::move(weights), std::move(info)}));
}

Device Model::device() const { return Access::state(*this)->device; }

const ModelInfo& Model::info() const { return Access::state(*this)->info; }

std::vector<Token> Model::generate(const Request& request, const std::optional<Cache>& cache) const {
  const Generation generation = start({request}, cache);
  std::vector<Token> tokens;
  while (const std::optional<Generation::Output> output = generation.next()) tokens.push_back(output->token);
  return tokens;
}

Generation Model::start(const std::vector<Request>& requests, const std::optional<Cache>& cache) const {
  const Config& config = Access::state(*this)->config;
  if (requests.empty() || requests.size() > kMaxSequences) {
    throw ArgumentError(fmt::format("expected a batch of 1 to {} prompts, but got {}", kMaxSequences, requests.size()));
  }
  for (std::size_t i = 0; i < requests.size(); ++i) {
    check_request(config, requests.size() == 1 ? "the prompt" : fmt::format("prompt {}", i), requests[i]);
  }
  return start_generation(state_, requests, cache ? *cache : Cache());
}

Tensor Model::logits(const std::vector<Token>& tokens) const {
  const ModelState& model = *Access::state(*this);
  check_prompt(model.config, "the prompt", tokens, false);
  const Stream stream = model.device.stream();
  Tensor logits = Tensor::empty({std::ssize(tokens), model.config.vocabulary}, DType::float32, stream);
  read_prompt(model, stream, KeyValues(model, stream, 1, std::ssize(tokens)), {.tokens = tokens, .logits = logits},
              [] { return true; });
  return logits;
}

}  // namespace metalloid::llm
