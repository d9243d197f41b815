// The decoder from C++, and under the checker. tests/python/llm compares its numbers with references.
#include "support/device_test.h"
#include "support/errors.h"
#include "support/temporary_folder.h"

#include <metalloid/check.hpp>
#include <metalloid/llm.hpp>
#include <metalloid/tensor_files.hpp>

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <random>
#include <thread>

namespace metalloid::test {
namespace {

using llm::Finish;
using llm::Token;

constexpr std::int64_t kVocabulary = 101;

/// A Gemma, which has every optional part. No size but the hidden one is round.
llm::Model random_model(const llm::LoadOptions& options) {
  std::mt19937 random(0);  // NOLINT(cert-msc51-cpp)
  NamedTensors tensors;
  const auto add = [&](const std::string& module, const Shape& shape) {
    std::vector<float> values(static_cast<std::size_t>(shape[0] * (shape.size() == 2 ? shape[1] : 1)));
    std::ranges::generate(values, [&] { return std::normal_distribution<float>(0, 0.3F)(random); });
    tensors.emplace(module + ".weight", Tensor::from_vector(values, shape, Device::open("cpu")));
  };
  add("model.embed_tokens", {kVocabulary, 64});
  add("lm_head", {kVocabulary, 64});
  add("model.norm", {64});
  for (const std::string layer : {"model.layers.0.", "model.layers.1."}) {
    add(layer + "self_attn.q_proj", {48, 64});
    add(layer + "self_attn.k_proj", {24, 64});
    add(layer + "self_attn.v_proj", {24, 64});
    add(layer + "self_attn.o_proj", {64, 48});
    add(layer + "self_attn.q_norm", {24});
    add(layer + "self_attn.k_norm", {24});
    add(layer + "mlp.gate_proj", {70, 64});
    add(layer + "mlp.up_proj", {70, 64});
    add(layer + "mlp.down_proj", {64, 70});
    for (const char* norm : {"input", "post_attention", "pre_feedforward", "post_feedforward"}) {
      add(layer + norm + "_layernorm", {64});
    }
  }
  const TemporaryFolder folder;
  folder.write("config.json", R"({
    "model_type": "gemma3_text", "vocab_size": 101, "hidden_size": 64, "intermediate_size": 70, "head_dim": 24,
    "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 300,
    "sliding_window": 6, "sliding_window_pattern": 2, "final_logit_softcapping": 30, "tie_word_embeddings": false,
    "eos_token_id": null})");
  save_safetensors(folder.path() / "model.safetensors", {tensors});
  return llm::Model::load(folder.path(), options);
}

std::vector<Token> prompt(std::size_t length) {
  std::vector<Token> tokens(length);
  for (std::size_t i = 0; i < length; ++i) tokens[i] = static_cast<Token>((i * i + length) % kVocabulary);
  return tokens;
}

std::vector<std::vector<Token>> run(const llm::Model& model, const std::vector<llm::Request>& requests) {
  std::vector<std::vector<Token>> answers(requests.size());
  const llm::Generation generation = model.start(requests);
  while (const auto output = generation.next()) answers[output->sequence].push_back(output->token);
  return answers;
}

DEVICE_SUITE(Decoder);

TEST_P(Decoder, EachGreedyTokenHasTheHighestLogit) {
  const llm::Model model = random_model({.device = device()});
  std::vector<Token> tokens = prompt(20);
  const std::vector<Token> answer = model.generate({.prompt = tokens, .max_tokens = 100});
  ASSERT_EQ(answer.size(), 100);
  tokens.insert(tokens.end(), answer.begin(), answer.end());
  const std::vector<float> logits = model.logits(tokens).to_vector<float>();
  for (std::int64_t i = 19; i < 119; ++i) {
    const auto row = logits.begin() + (i * kVocabulary);
    EXPECT_EQ(std::max_element(row, row + kVocabulary) - row, tokens[static_cast<std::size_t>(i) + 1]) << i;
  }
}

TEST_P(Decoder, EachSequenceOfABatchEndsForItsOwnReason) {
  const llm::Model model = random_model({.device = device()});
  const Token first = model.generate({.prompt = prompt(5), .max_tokens = 1}).at(0);
  const llm::Generation generation = model.start({{.prompt = prompt(5), .stop_tokens = std::vector{first}},
                                                  {.prompt = prompt(7), .max_tokens = 3},
                                                  {.prompt = prompt(296)},
                                                  {.prompt = prompt(9)},
                                                  {.prompt = prompt(2), .max_tokens = 0}});
  std::vector<int> counts(5);
  while (const auto output = generation.next()) {
    if (++counts[output->sequence] == 2 && output->sequence == 3) generation.cancel(3);
  }
  EXPECT_THAT(counts, testing::ElementsAre(1, 3, 4, 2, 0));
  std::size_t sequence = 0;
  for (const Finish reason :
       {Finish::stop_token, Finish::max_tokens, Finish::context, Finish::cancelled, Finish::max_tokens}) {
    EXPECT_EQ(generation.finish(sequence++), reason);
  }
  EXPECT_ERROR(IndexError, generation.cancel(5), "sequence 5", "batch of 5");
}

TEST_P(Decoder, ACacheIsFreeOnceAnotherThreadHasCancelled) {
  const llm::Model model = random_model({.device = device()});
  const llm::Request request{.prompt = prompt(200), .max_tokens = 40};
  const std::vector<Token> expected = model.generate(request);
  const llm::Cache cache;
  for (int delay = 0; delay < 20; ++delay) {
    const llm::Generation generation = model.start({{.prompt = prompt(200 - (delay % 2))}}, cache);
    EXPECT_ERROR(ArgumentError, model.start({request}, cache), "cache is in use");
    std::thread reader([&] {
      while (generation.next()) {
      }
    });
    std::this_thread::sleep_for(std::chrono::microseconds(delay * delay * 20));
    generation.cancel();
    EXPECT_EQ(model.generate(request, cache), expected);
    reader.join();
  }
}

void check_kernels(const char* gpu_kernels) {
  for (const int bits : {0, 4}) {
    const Checker checker;
    setenv("METALLOID_LLM_GPU_KERNELS", gpu_kernels, 1);  // NOLINT(concurrency-mt-unsafe)
    const llm::Model model = random_model({.device = checker.device(), .dtype = DType::bfloat16, .bits = bits});
    unsetenv("METALLOID_LLM_GPU_KERNELS");  // NOLINT(concurrency-mt-unsafe)
    const auto answers =
        run(model, {{.prompt = prompt(bits == 0 ? 255 : 75), .max_tokens = 4},
                    {.prompt = prompt(1), .max_tokens = 2, .temperature = 1, .top_k = 9, .top_p = 0.9F},
                    {.prompt = prompt(4), .max_tokens = 3}});
    EXPECT_EQ(answers[0].size(), 4);
    for (const Finding& finding : checker.findings()) {
      // A launch writes only a part of the cache.
      EXPECT_EQ(finding.kind, Finding::Kind::never_written) << to_string(finding);
    }
  }
}

TEST(SlowDecoder, TheCpusKernelsPassTheChecker) { check_kernels("0"); }
TEST(SlowDecoder, TheGpusKernelsPassTheChecker) { check_kernels("1"); }

}  // namespace
}  // namespace metalloid::test
