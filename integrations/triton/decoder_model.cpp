// A model that is a decoder. Requests that arrive together make one batch, and each batch has a thread of its own, so
// a long answer does not hold up later requests.
#include "model.h"

#include <algorithm>
#include <array>
#include <bit>
#include <condition_variable>
#include <future>
#include <list>
#include <random>
#include <thread>
#include <utility>

namespace metalloid::triton {
namespace {

using Generation = Owner<metalloid_llm_generation, metalloid_llm_generation_release>;
using Tokens = std::vector<std::int32_t>;

constexpr std::int64_t kUsualMaxTokens = 256;
constexpr std::int64_t kLargestBatch = 1024;
constexpr std::size_t kMostStopTokens = 1024;
constexpr std::size_t kShortPrompt = 1024;
constexpr std::int64_t kLongestDelay = 60'000'000;
/// Triton 2.51 frees a cancelled gRPC stream twice if its last response comes while an earlier one is being written.
constexpr std::chrono::milliseconds kCancelPause{10};
/// Its gRPC front end can also deadlock, if a stream is cancelled while responses queue up behind a write. Only a toy
/// model is held back by this least time between a sequence's responses.
constexpr std::chrono::microseconds kResponseGap{400};

struct Sequence {
  explicit Sequence(Request&& owned) : request(std::move(owned)) {}

  /// From here on, a generation with these settings goes on after this token. A draw depends on its position, so the
  /// answer is the same.
  void append(std::int32_t token) {
    prompt.push_back(token);
    settings.prompt = prompt.data();
    settings.prompt_count = prompt.size();
    --settings.max_tokens;
    unsent.push_back(token);
  }

  Request request;
  Times times;
  Tokens prompt;
  Tokens stop_tokens;
  /// It points into those, so a Sequence stays where it is made.
  metalloid_llm_request settings{};
  Tokens unsent;
  std::chrono::steady_clock::time_point last_response;
};
using Sequences = std::list<Sequence>;

std::string_view to_string(metalloid_llm_finish finish) {
  switch (finish) {
    case METALLOID_LLM_FINISH_NONE:
      return "";
    case METALLOID_LLM_FINISH_STOP_TOKEN:
      return "stop_token";
    case METALLOID_LLM_FINISH_MAX_TOKENS:
      return "max_tokens";
    case METALLOID_LLM_FINISH_CONTEXT:
      return "context";
    default:
      return "cancelled";
  }
}

class DecoderModel final : public Model {
 public:
  DecoderModel(Config config, const Worker& worker) : config_(std::move(config)) {
    Parameters& parameters = config_.parameters;
    metalloid_llm_load_options options{};
    options.struct_size = sizeof options;
    options.device = worker.device();
    if (const auto dtype = parameters.text("dtype")) options.dtype = parse_dtype(*dtype);
    options.bits = 4 * static_cast<int>(parameters.choice("bits", {"0", "4", "8"}));
    options.group_size = std::array{64, 32, 128}[parameters.choice("group_size", {"64", "32", "128"})];
    token_limit_ = parameters.integer("token_limit", INT32_MAX, 1);
    max_sequences_ = parameters.integer("max_sequences", 64, 1, kLargestBatch);
    batch_delay_ = std::chrono::microseconds(parameters.integer("batch_delay_microseconds", 5000, 0, kLongestDelay));
    parameters.refuse_unread("a decoder");
    decoder_.reset(get<metalloid_llm_model*>(metalloid_llm_model_load, config_.artifact.c_str(), &options));
  }

  std::unique_ptr<Instance> create_instance(api::Instance* handle, Worker worker) const override;

  std::size_t max_sequences() const { return max_sequences_; }
  std::chrono::microseconds batch_delay() const { return batch_delay_; }

  /// Reads the request, and has the decoder check it.
  void prepare(Sequence& sequence) const {
    const std::vector<Input> inputs = sequence.request.read_inputs(config_);
    metalloid_llm_request& settings = sequence.settings;
    settings.struct_size = sizeof settings;
    sequence.prompt = read<std::int32_t>(inputs, "input_ids").value_or(Tokens());
    settings.prompt = sequence.prompt.data();
    settings.prompt_count = sequence.prompt.size();
    if (auto stop_tokens = read<std::int32_t>(inputs, "stop_tokens")) {
      if (stop_tokens->size() > kMostStopTokens) refuse("expected at most {} 'stop_tokens'", kMostStopTokens);
      sequence.stop_tokens = *std::move(stop_tokens);
      sequence.stop_tokens.reserve(1);  // Null would stand for the model's own.
      settings.stop_tokens = sequence.stop_tokens.data();
      settings.stop_token_count = sequence.stop_tokens.size();
    }
    settings.max_tokens = read_one<std::int32_t>(inputs, "max_tokens", std::min(kUsualMaxTokens, token_limit_));
    settings.temperature = read_one<float>(inputs, "temperature", 0);
    settings.top_k = read_one<std::int32_t>(inputs, "top_k", 0);
    settings.top_p = read_one<float>(inputs, "top_p", 1);
    settings.seed = read_one<std::uint64_t>(inputs, "seed", std::random_device()());
    // To the C API, 0 means the default.
    if (settings.max_tokens < 1 || settings.max_tokens > token_limit_) {
      refuse("expected 1 to {} for 'max_tokens', but got {}", token_limit_, settings.max_tokens);
    }
    if (settings.top_p == 0) refuse("expected more than 0 for 'top_p'");
    // A generation does no work until it is asked for a token.
    start({settings});
  }

  Generation start(const std::vector<metalloid_llm_request>& requests) const {
    return make<Generation>(metalloid_llm_model_start, decoder_.get(), requests.data(), requests.size(), nullptr);
  }

  /// Sends the token, or keeps it if the model answers all at once. The last is only made ready to send.
  void pass_on(Sequence& sequence, std::int32_t token, metalloid_llm_finish finish) const {
    sequence.append(token);
    if (finish == METALLOID_LLM_FINISH_NONE && !config_.decoupled) return;
    std::this_thread::sleep_until(sequence.last_response + kResponseGap);
    sequence.last_response = std::chrono::steady_clock::now();
    write(sequence.request, "output_ids", std::ssize(sequence.unsent), std::as_bytes(std::span(sequence.unsent)));
    sequence.unsent.clear();

    // The server's text is its length in four bytes, and then the characters.
    const std::string_view reason = to_string(finish);
    const std::string text = std::string{static_cast<char>(reason.size()), 0, 0, 0}.append(reason);
    write(sequence.request, "finish_reason", 1, std::as_bytes(std::span(text)));
    if (finish == METALLOID_LLM_FINISH_NONE) sequence.request.send();
  }

 private:
  template <typename T>
  std::optional<std::vector<T>> read(const std::vector<Input>& inputs, std::string_view name) const {
    const auto port = find_port(config_.inputs, name);
    if (!port || !inputs[*port].given) return std::nullopt;
    const auto& [shape, pieces, given] = inputs[*port];
    if (config_.max_batch_size > 0 && shape[0] != 1)
      refuse("a request is one sequence, but '{}' has {}", name, shape[0]);
    std::vector<T> values(shape.back());
    auto* to = reinterpret_cast<std::byte*>(values.data());
    for (const Piece& piece : pieces) read_piece(std::exchange(to, to + piece.size), piece);
    return values;
  }

  template <typename T>
  T read_one(const std::vector<Input>& inputs, std::string_view name, T fallback) const {
    return read<T>(inputs, name).value_or(std::vector{fallback}).at(0);
  }

  void write(Request& request, std::string_view name, std::int64_t count, std::span<const std::byte> bytes) const {
    const auto port = find_port(config_.outputs, name);
    if (!port) return;
    const Shape shape = config_.max_batch_size > 0 ? Shape{1, count} : Shape{count};
    write_piece(request.add_output(config_.outputs[*port], shape, bytes.size(), kHost), bytes.data());
  }

  Config config_;
  Owner<metalloid_llm_model, metalloid_llm_model_release> decoder_;
  std::int64_t token_limit_ = 0;
  std::size_t max_sequences_ = 0;
  std::chrono::microseconds batch_delay_{};
};

class DecoderInstance final : public Instance {
 public:
  DecoderInstance(std::shared_ptr<const DecoderModel> model, api::Instance* handle)
      : model_(std::move(model)), handle_(handle) {}

  void execute(std::vector<Request>& requests) override {
    threads_.remove_if(
        [](const auto& each) { return each.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
    for (Request& request : requests) {
      Sequences arrived;
      Sequence& sequence = arrived.emplace_back(std::move(request));
      try {
        model_->prepare(sequence);
        admit(arrived);
      } catch (const std::exception& error) {
        sequence.request.fail(error);
      }
    }
  }

 private:
  /// While this waits for room, later requests stay in the server's queue, or go to another instance.
  void admit(Sequences& arrived) {
    std::unique_lock lock(mutex_);
    room_.wait(lock, [&] { return admitted_ < model_->max_sequences(); });
    // A batch's cache is as long as its longest sequence, so prompts of very different lengths are kept apart.
    Sequences& next = gathering_[std::bit_ceil(std::max(arrived.front().prompt.size(), kShortPrompt))];
    if (next.empty()) threads_.push_back(std::async(std::launch::async, [this, &next] { gather_and_run(next); }));
    next.splice(next.end(), arrived);
    ++admitted_;
  }

  void make_room() {
    const std::scoped_lock lock(mutex_);
    --admitted_;
    room_.notify_one();
  }

  void gather_and_run(Sequences& next) {
    std::this_thread::sleep_for(model_->batch_delay());
    Sequences batch;
    {
      const std::scoped_lock lock(mutex_);
      batch.swap(next);
    }
    run(batch);
  }

  void run(Sequences& batch) {
    try {
      generate(batch);
    } catch (const std::exception& error) {
      // One sequence may have overflowed, or the batch may have been too much for the device's memory.
      const bool tries_again = batch.size() > 1;
      while (!batch.empty()) {
        Sequences one;
        one.splice(one.end(), batch, batch.begin());
        Sequence& sequence = one.front();
        if (sequence.request.is_finished()) continue;
        if (tries_again) {
          run(one);
        } else {
          sequence.request.fail(error);
          make_room();
        }
      }
    }
  }

  void generate(Sequences& batch) {
    std::vector<Sequence*> sequences;
    std::vector<metalloid_llm_request> settings;
    for (Sequence& sequence : batch) {
      sequence.times.compute_start = now();
      sequences.push_back(&sequence);
      settings.push_back(sequence.settings);
    }
    const Generation generation = model_->start(settings);
    for (std::size_t left = batch.size(); left > 0;) {
      std::size_t index = 0;
      std::int32_t token = 0;
      if (get<bool>(metalloid_llm_generation_next, generation.get(), &index, &token)) {
        throw Failure("the decoder ended a sequence with no token", api::Code::internal);
      }
      Sequence& sequence = *sequences[index];
      if (sequence.request.is_finished()) continue;
      sequence.times.compute_end = now();
      try {
        if (sequence.request.is_cancelled()) {
          std::this_thread::sleep_for(kCancelPause);
          throw Failure("the request was cancelled", api::Code::cancelled);
        }
        const auto finish = get<metalloid_llm_finish>(metalloid_llm_generation_get_finish, generation.get(), index);
        model_->pass_on(sequence, token, finish);
        if (finish == METALLOID_LLM_FINISH_NONE) continue;
        if (--left == 0) report_batch(handle_, batch.size(), sequence.times);
        sequence.request.finish(sequence.times);
      } catch (const std::exception& error) {
        check(metalloid_llm_generation_cancel_sequence(generation.get(), index));
        if (--left == 0) report_batch(handle_, batch.size(), sequence.times);
        sequence.request.fail(error);
      }
      make_room();
    }
  }

  std::shared_ptr<const DecoderModel> model_;
  api::Instance* handle_;
  std::mutex mutex_;
  std::condition_variable room_;
  /// The next batch for each length of prompt. If it is not empty, its thread is waiting for others to arrive.
  std::map<std::size_t, Sequences> gathering_;
  std::size_t admitted_ = 0;
  /// Last, as its destructor waits for the threads.
  std::list<std::future<void>> threads_;
};

std::unique_ptr<Instance> DecoderModel::create_instance(api::Instance* handle, Worker /*worker*/) const {
  return std::make_unique<DecoderInstance>(std::static_pointer_cast<const DecoderModel>(shared_from_this()), handle);
}

}  // namespace

std::shared_ptr<Model> load_decoder(const Config& config, const Worker& worker) {
  return std::make_shared<DecoderModel>(config, worker);
}

}  // namespace metalloid::triton
