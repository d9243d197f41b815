#include "llm/batch.h"

#include "llm/forward.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>

namespace metalloid::llm {
namespace {

constexpr std::size_t kQueuedSteps = 3;
static_assert(kQueuedSteps < kRecentTokens);

/// Attention's launches are chosen for a range of lengths, so the step is recorded again on leaving one.
std::int64_t end_of_range(std::int64_t length) {
  std::int64_t end = 256;
  while (end < length) end *= 4;
  return end;
}

}  // namespace

Batch::Batch(std::shared_ptr<const detail::ModelState> model, std::vector<Request> requests, detail::CacheState& cache)
    : model_(std::move(model)), requests_(std::move(requests)), cache_(cache) {
  for (const Request& request : requests_) {
    const std::int64_t length = std::ssize(request.prompt);
    progress_.push_back(
        {length - 1, std::min(request.max_tokens, model_->config.context - length), request.prompt.back()});
  }
}

// A prompt's last token is left to the first step, so that reading a prompt needs no logits.
std::int64_t Batch::read_prompts(const std::function<bool(std::size_t)>& is_wanted) {
  cache_.serve(model_, requests_.size());
  const Stream& stream = cache_.stream.value();
  origin_ = stream.record();
  reserve(0);

  std::int64_t reused = 0;
  std::vector<Sequence> sequences(requests_.size());
  for (std::size_t i = 0; i < requests_.size(); ++i) {
    const Request& request = requests_[i];
    Progress& progress = progress_[i];
    if (progress.steps == 0) continue;
    const auto tokens = std::span(request.prompt).first(request.prompt.size() - 1);
    const std::int64_t kept = cache_.keep_start_of(*model_, i, tokens);
    reused += kept;
    detail::CacheState::Row& row = cache_.rows[i];
    row.written = std::max(row.written, progress.first_position);
    const Prompt rest{tokens.subspan(static_cast<std::size_t>(kept)), static_cast<std::int64_t>(i), kept};
    const std::int64_t read = read_prompt(*model_, stream, cache_.memory.value(), rest, [&] { return is_wanted(i); });
    row.tokens.insert(row.tokens.end(), rest.tokens.begin(), rest.tokens.begin() + read);
    if (read < std::ssize(rest.tokens)) progress.steps = 0;
    sequences[i] = {.token = progress.token,
                    .position = static_cast<std::int32_t>(progress.first_position),
                    .end = static_cast<std::int32_t>(progress.first_position + progress.steps),
                    .temperature = request.temperature,
                    .top_k = request.top_k,
                    .top_p = request.top_p,
                    .seed = request.seed};
  }

  const Buffer memory = model_->device.allocate(sequences.size() * sizeof(Sequence));
  stream.write(memory, sequences);
  sequences_ =
      Tensor::from_buffer(memory, {{std::ssize(sequences), sizeof(Sequence) / sizeof(Token)}, DType::int32}, 0, stream);
  reader_ = model_->device.create_stream();
  return reused;
}

std::vector<Batch::Chosen> Batch::step() {
  const auto is_needed = [this](std::int64_t step) { return largest(step, &Progress::steps) != 0; };
  if (!is_needed(steps_done_)) return {};
  while (queued_.size() < kQueuedSteps && is_needed(steps_done_ + std::ssize(queued_))) queue_step();

  const Event done = queued_.front();
  queued_.pop_front();
  (steps_done_ == 0 ? prompt_time_ : decode_time_) = done.since(origin_.value());
  if (steps_done_ == 0) origin_ = done;

  const std::vector<Sequence> states = reader_.value().read<Sequence>(sequences_.value().buffer());
  std::vector<Chosen> chosen;
  for (std::size_t i = 0; i < progress_.size(); ++i) {
    if (steps_done_ < progress_[i].steps) chosen.push_back(accept(i, states[i]));
  }
  ++steps_done_;
  return chosen;
}

void Batch::stop(std::size_t sequence) {
  if (std::exchange(progress_[sequence].steps, 0) <= steps_done_ || !sequences_) return;
  const std::array<std::int32_t, 1> end = {0};
  cache_.stream.value().write(sequences_->buffer().slice((sequence * sizeof(Sequence)) + offsetof(Sequence, end)), end);
}

std::int64_t Batch::largest(std::int64_t step, const std::function<std::int64_t(const Progress&)>& value) const {
  std::int64_t result = 0;
  for (const Progress& progress : progress_) {
    if (step < progress.steps) result = std::max(result, value(progress));
  }
  return result;
}

void Batch::reserve(std::int64_t step) {
  cache_.reserve(*model_, largest(step, [step](const Progress& each) { return each.first_position + step + 1; }),
                 largest(step, [](const Progress& each) { return each.first_position + each.steps; }));
}

void Batch::queue_step() {
  const Stream& stream = cache_.stream.value();
  const std::int64_t step = steps_done_ + std::ssize(queued_);
  const std::int64_t length = largest(step, &Progress::first_position) + step + 1;
  if (length > graph_limit_) {
    reserve(step);
    const KeyValues& memory = cache_.memory.value();
    const bool all_greedy = std::ranges::all_of(requests_, [](const Request& each) { return each.temperature == 0; });
    graph_ = record_step(*model_, stream, memory, sequences_.value(), end_of_range(length), all_greedy);
    graph_limit_ = std::min(end_of_range(length), memory.capacity());
  }
  for (std::size_t i = 0; i < progress_.size(); ++i) {
    std::int64_t& written = cache_.rows[i].written;
    if (step < progress_[i].steps) written = std::max(written, progress_[i].first_position + step + 1);
  }
  stream.replay(graph_.value());
  queued_.push_back(stream.record());
}

Batch::Chosen Batch::accept(std::size_t sequence, const Sequence& state) {
  const Request& request = requests_[sequence];
  Progress& progress = progress_[sequence];
  const std::int64_t position = progress.first_position + steps_done_;
  const Token token = state.recent[static_cast<std::size_t>(position % kRecentTokens)];
  if (token == kNoToken) {
    throw Error(fmt::format("the logits after position {} of sequence {} are not finite: {}", position, sequence,
                            model_->weights.dtype == DType::float16
                                ? "the model overflows float16, so load it as bfloat16, or else its weights are damaged"
                                : "the model's weights are damaged"));
  }
  cache_.rows[sequence].tokens.push_back(std::exchange(progress.token, token));

  Chosen chosen{{sequence, token}, {}};
  const std::vector<Token>& stop_tokens = request.stop_tokens ? *request.stop_tokens : model_->config.stop_tokens;
  if (std::ranges::find(stop_tokens, token) != stop_tokens.end()) {
    chosen.finish = Finish::stop_token;
    stop(sequence);
  } else if (steps_done_ + 1 == progress.steps) {
    chosen.finish = progress.steps == request.max_tokens ? Finish::max_tokens : Finish::context;
  }
  return chosen;
}

}  // namespace metalloid::llm
