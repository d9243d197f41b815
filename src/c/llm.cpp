#include "c/handles.h"
#include "c/values.h"

#include <metalloid/llm.hpp>

#include <algorithm>

using namespace metalloid;
using namespace metalloid::c;

struct metalloid_llm_model {
  explicit metalloid_llm_model(llm::Model model)
      : value(std::move(model)),
        info{.architecture = value.info().architecture.c_str(),
             // A device lives for ever.
             .device = value.device().info().id.c_str(),
             .dtype = describe(value.info().dtype),
             .bits = value.info().bits,
             .vocabulary = value.info().vocabulary,
             .context = value.info().context,
             .stop_tokens = value.info().stop_tokens.data(),
             .stop_token_count = value.info().stop_tokens.size(),
             .weight_bytes = value.info().weight_bytes} {}

  llm::Model value;
  metalloid_llm_model_info info;
};

struct metalloid_llm_cache {
  llm::Cache value;
};

struct metalloid_llm_generation {
  explicit metalloid_llm_generation(llm::Generation generation) : value(std::move(generation)) {}

  llm::Generation value;
};

namespace {

/// The C values start at 1, to leave 0 for a sequence that goes on.
constexpr metalloid_llm_finish describe(llm::Finish finish) { return static_cast<metalloid_llm_finish>(finish) + 1; }
static_assert(describe(llm::Finish::cancelled) == METALLOID_LLM_FINISH_CANCELLED);

const llm::Model& get(const metalloid_llm_model* model) { return need(model, "the model").value; }
const llm::Generation& get(const metalloid_llm_generation* generation) {
  return need(generation, "the generation").value;
}

std::optional<llm::Cache> to_cache(const metalloid_llm_cache* cache) {
  return cache == nullptr ? std::nullopt : std::optional(cache->value);
}

std::vector<llm::Token> to_tokens(const llm::Token* first, std::size_t count, std::string_view name) {
  const std::span tokens = array(first, count, name);
  return {tokens.begin(), tokens.end()};
}

llm::LoadOptions to_load_options(const metalloid_llm_load_options* options) {
  llm::LoadOptions result;
  if (options == nullptr) return result;
  const auto& given = read_struct(options, "metalloid_llm_load_options");
  if (given.device != nullptr) result.device = given.device->value;
  if (given.dtype != METALLOID_DTYPE_NONE) result.dtype = to_dtype(given.dtype);
  result.bits = given.bits;
  if (given.group_size != 0) result.group_size = given.group_size;
  return result;
}

llm::Request to_request(const metalloid_llm_request* request) {
  const auto& given = read_struct(request, "metalloid_llm_request");
  llm::Request result{.prompt = to_tokens(given.prompt, given.prompt_count, "the prompt"),
                      .temperature = given.temperature,
                      .top_k = given.top_k,
                      .seed = given.seed};
  if (given.max_tokens != 0) result.max_tokens = given.max_tokens;
  if (given.top_p != 0) result.top_p = given.top_p;
  if (given.stop_tokens != nullptr || given.stop_token_count != 0) {
    result.stop_tokens = to_tokens(given.stop_tokens, given.stop_token_count, "stop_tokens");
  }
  return result;
}

/// They lie `struct_size` apart, which is more than our size if the caller was built for a later release.
std::vector<llm::Request> to_requests(const metalloid_llm_request* first, std::size_t count) {
  check_array(first, count, sizeof(*first), "requests");
  std::vector<llm::Request> requests;
  for (const metalloid_llm_request* next = first; requests.size() < count;) {
    requests.push_back(to_request(next));
    if (next->struct_size != first->struct_size) refuse("requests", "must all have one struct_size");
    next = reinterpret_cast<const metalloid_llm_request*>(reinterpret_cast<const std::byte*>(next) + next->struct_size);
  }
  return requests;
}

}  // namespace

metalloid_error* metalloid_llm_model_load(const char* folder, const metalloid_llm_load_options* options,
                                          metalloid_llm_model** model) {
  return create(model, [&] { return llm::Model::load(need_text(folder, "the folder"), to_load_options(options)); });
}

metalloid_error* metalloid_llm_model_get_info(const metalloid_llm_model* model, const metalloid_llm_model_info** info) {
  return give(info, [&] { return &need(model, "the model").info; });
}

metalloid_error* metalloid_llm_model_generate(const metalloid_llm_model* model, const metalloid_llm_request* request,
                                              const metalloid_llm_cache* cache, int32_t* tokens, size_t capacity,
                                              size_t* count) {
  return give(count, [&] {
    const std::span room = array(tokens, capacity, "the place for the tokens");
    llm::Request bounded = to_request(request);
    bounded.max_tokens = std::min<std::int64_t>(bounded.max_tokens, std::ssize(room));
    const std::vector<llm::Token> made = get(model).generate(bounded, to_cache(cache));
    std::ranges::copy(made, room.begin());
    return made.size();
  });
}

metalloid_error* metalloid_llm_model_start(const metalloid_llm_model* model, const metalloid_llm_request* requests,
                                           size_t request_count, const metalloid_llm_cache* cache,
                                           metalloid_llm_generation** generation) {
  return create(generation, [&] { return get(model).start(to_requests(requests, request_count), to_cache(cache)); });
}

metalloid_error* metalloid_llm_model_logits(const metalloid_llm_model* model, const int32_t* tokens, size_t count,
                                            metalloid_tensor** logits) {
  return create(logits, [&] { return get(model).logits(to_tokens(tokens, count, "tokens")); });
}

void metalloid_llm_model_release(metalloid_llm_model* model) { delete model; }

metalloid_error* metalloid_llm_cache_create(metalloid_llm_cache** cache) {
  return give(cache, [] { return new metalloid_llm_cache; });
}

metalloid_error* metalloid_llm_cache_get_bytes(const metalloid_llm_cache* cache, size_t* bytes) {
  return give(bytes, [&] { return need(cache, "the cache").value.bytes(); });
}

void metalloid_llm_cache_release(metalloid_llm_cache* cache) { delete cache; }

metalloid_error* metalloid_llm_generation_next(const metalloid_llm_generation* generation, size_t* sequence,
                                               int32_t* token, bool* done) {
  return give(done, [&] {
    // Checked first, so that no token is lost.
    llm::Token& place = need(token, "the place for the token");
    const std::optional<llm::Generation::Output> output = get(generation).next();
    if (output) place = output->token;
    if (output && sequence != nullptr) *sequence = output->sequence;
    return !output;
  });
}

metalloid_error* metalloid_llm_generation_cancel(const metalloid_llm_generation* generation) {
  return guard([&] { get(generation).cancel(); });
}

metalloid_error* metalloid_llm_generation_cancel_sequence(const metalloid_llm_generation* generation, size_t sequence) {
  return guard([&] { get(generation).cancel(sequence); });
}

metalloid_error* metalloid_llm_generation_get_finish(const metalloid_llm_generation* generation, size_t sequence,
                                                     metalloid_llm_finish* finish) {
  return give(finish, [&]() -> metalloid_llm_finish {
    const std::optional<llm::Finish> reason = get(generation).finish(sequence);
    return reason ? describe(*reason) : METALLOID_LLM_FINISH_NONE;
  });
}

metalloid_error* metalloid_llm_generation_get_statistics(const metalloid_llm_generation* generation,
                                                         metalloid_llm_statistics* statistics) {
  return guard([&] {
    const llm::Generation::Statistics now = get(generation).statistics();
    write_struct(statistics,
                 {.struct_size = 0,
                  .prompt_tokens = now.prompt_tokens,
                  .reused_tokens = now.reused_tokens,
                  .generated_tokens = now.generated_tokens,
                  .prompt_seconds = now.prompt_time.count(),
                  .decode_seconds = now.decode_time.count()},
                 "metalloid_llm_statistics");
  });
}

void metalloid_llm_generation_release(metalloid_llm_generation* generation) { delete generation; }
