#include "check.h"

#include <stdio.h>

enum { kPrompt = 5, kAnswer = 8, kVocabulary = 256 };

/// From a NumPy model with the weights of the folder "model".
static struct {
  int32_t prompt[kPrompt];
  int32_t answer[kAnswer];
} expected;

static metalloid_llm_request greedy(int64_t max_tokens) {
  return (metalloid_llm_request){.struct_size = sizeof(metalloid_llm_request),
                                 .prompt = expected.prompt,
                                 .prompt_count = kPrompt,
                                 .max_tokens = max_tokens};
}

static metalloid_llm_model* load(void) {
  metalloid_llm_load_options options = {.struct_size = sizeof options, .device = device, .bits = 3};
  metalloid_llm_model* model;
  const metalloid_llm_model_info* info;
  FAILS(metalloid_llm_model_load("missing", NULL, &model), FILE, "missing");
  FAILS(metalloid_llm_model_load("model", &options, &model), ARGUMENT, "3");
  options.bits = 8;
  options.dtype = METALLOID_DTYPE_FLOAT16;
  OK(metalloid_llm_model_load("model", &options, &model));
  OK(metalloid_llm_model_get_info(model, &info));
  CHECK(info->bits == 8 && info->dtype == METALLOID_DTYPE_FLOAT16);
  metalloid_llm_model_release(model);

  OK(metalloid_llm_model_load("model", &(metalloid_llm_load_options){.struct_size = sizeof options, .device = device},
                              &model));
  OK(metalloid_llm_model_get_info(model, &info));
  SAME(info->architecture, "llama");
  SAME(info->device, device_info->id);
  CHECK(info->bits == 0 && info->dtype == METALLOID_DTYPE_FLOAT32 && info->vocabulary == kVocabulary);
  CHECK(info->context == 4096 && info->weight_bytes > 0);
  CHECK(info->stop_token_count == 1 && info->stop_tokens[0] == expected.answer[kAnswer - 1]);
  return model;
}

static void check_generate(const metalloid_llm_model* model, const metalloid_llm_cache* cache) {
  int32_t tokens[2 * kAnswer];
  size_t count;
  metalloid_llm_request request = greedy(0);
  OK(metalloid_llm_model_generate(model, &request, NULL, tokens, COUNT(tokens), &count));
  CHECK(count == kAnswer && memcmp(tokens, expected.answer, sizeof expected.answer) == 0);

  // With no stop tokens, only the capacity ends it.
  request.stop_tokens = tokens;
  OK(metalloid_llm_model_generate(model, &request, cache, tokens, kAnswer + 1, &count));
  CHECK(count == kAnswer + 1);
  OK(metalloid_llm_cache_get_bytes(cache, &count));
  CHECK(count > 0);

  request.temperature = 100;
  OK(metalloid_llm_model_generate(model, &request, NULL, tokens, kAnswer, &count));
  request.seed = 1;
  OK(metalloid_llm_model_generate(model, &request, NULL, tokens + kAnswer, kAnswer, &count));
  CHECK(memcmp(tokens, tokens + kAnswer, sizeof expected.answer) != 0);
  request.top_k = 1;
  OK(metalloid_llm_model_generate(model, &request, NULL, tokens, kAnswer, &count));
  CHECK(memcmp(tokens, expected.answer, sizeof expected.answer) == 0);

  request.prompt = (int32_t[kPrompt]){kVocabulary};
  FAILS(metalloid_llm_model_generate(model, &request, NULL, tokens, kAnswer, &count), INDEX, "256");
  request.prompt = NULL;
  FAILS(metalloid_llm_model_generate(model, &request, NULL, tokens, kAnswer, &count), ARGUMENT, "the prompt is NULL");
}

static void check_logits(const metalloid_llm_model* model) {
  metalloid_tensor* tensor;
  float logits[kPrompt][kVocabulary];
  OK(metalloid_llm_model_logits(model, expected.prompt, kPrompt, &tensor));
  OK(metalloid_tensor_read(tensor, logits, sizeof logits));
  metalloid_tensor_release(tensor);
  for (int i = 0; i < kVocabulary; ++i) CHECK(logits[kPrompt - 1][i] <= logits[kPrompt - 1][expected.answer[0]]);
}

static metalloid_llm_finish finish_of(const metalloid_llm_generation* generation, size_t sequence) {
  metalloid_llm_finish finish;
  OK(metalloid_llm_generation_get_finish(generation, sequence, &finish));
  return finish;
}

static void check_batch(const metalloid_llm_model* model, const metalloid_llm_cache* cache) {
  // As a caller that was built for a later release has them.
  struct {
    metalloid_llm_request known;
    size_t later;
  } requests[] = {{greedy(3), 0}, {greedy(100), 0}, {greedy(100), 0}};
  for (size_t i = 0; i < COUNT(requests); ++i) requests[i].known.struct_size = sizeof requests[0];
  metalloid_llm_generation* generation;
  OK(metalloid_llm_model_start(model, &requests[0].known, COUNT(requests), cache, &generation));
  CHECK(finish_of(generation, 0) == METALLOID_LLM_FINISH_NONE);
  FAILS(metalloid_llm_generation_cancel_sequence(generation, 3), INDEX, "3");

  size_t counts[COUNT(requests)] = {0}, sequence;
  int32_t token;
  bool done;
  FAILS(metalloid_llm_generation_next(generation, &sequence, NULL, &done), ARGUMENT, "the token");
  for (;;) {
    OK(metalloid_llm_generation_next(generation, &sequence, &token, &done));
    if (done) break;
    CHECK(token == expected.answer[counts[sequence]++]);
    if (sequence == 2) OK(metalloid_llm_generation_cancel_sequence(generation, 2));
  }
  CHECK(counts[0] == 3 && finish_of(generation, 0) == METALLOID_LLM_FINISH_MAX_TOKENS);
  CHECK(counts[1] == kAnswer && finish_of(generation, 1) == METALLOID_LLM_FINISH_STOP_TOKEN);
  CHECK(counts[2] == 1 && finish_of(generation, 2) == METALLOID_LLM_FINISH_CANCELLED);

  metalloid_llm_statistics statistics = {.struct_size = sizeof statistics};
  OK(metalloid_llm_generation_get_statistics(generation, &statistics));
  CHECK(statistics.prompt_tokens == 3 * kPrompt && statistics.generated_tokens == 3 + kAnswer + 1);
  CHECK(statistics.prompt_seconds > 0 && statistics.decode_seconds > 0);
  metalloid_llm_generation_release(generation);
}

void test_decoder(void) {
  FILE* file = fopen("tokens.bin", "rb");
  CHECK(file != NULL && fread(&expected, sizeof expected, 1, file) == 1 && fclose(file) == 0);
  metalloid_llm_model* model = load();
  metalloid_llm_cache* cache;
  OK(metalloid_llm_cache_create(&cache));
  check_logits(model);
  check_batch(model, cache);
  check_generate(model, cache);

  // A generation outlives its model and its cache.
  const metalloid_llm_request request = greedy(100);
  metalloid_llm_generation* generation;
  int32_t token;
  bool done;
  OK(metalloid_llm_model_start(model, &request, 1, cache, &generation));
  metalloid_llm_model_release(model);
  metalloid_llm_cache_release(cache);
  OK(metalloid_llm_generation_next(generation, NULL, &token, &done));
  CHECK(!done && token == expected.answer[0]);
  metalloid_llm_statistics statistics = {.struct_size = sizeof statistics};
  OK(metalloid_llm_generation_get_statistics(generation, &statistics));
  CHECK(statistics.reused_tokens == kPrompt - 1);
  OK(metalloid_llm_generation_cancel(generation));
  OK(metalloid_llm_generation_next(generation, NULL, &token, &done));
  CHECK(done);
  metalloid_llm_generation_release(generation);
}
