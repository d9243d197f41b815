// A batch as its caller sees it: a token at a time, and from any thread.
#include "llm/generation.h"

#include "llm/batch.h"
#include "runtime/state.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

namespace metalloid {

using detail::Access;
using llm::Finish;
using llm::Generation;

struct detail::GenerationState {
  GenerationState(std::shared_ptr<const ModelState> model, const std::vector<llm::Request>& requests,
                  std::shared_ptr<CacheState> cache)
      : cache_(std::move(cache)), batch_(std::in_place, std::move(model), requests, *cache_) {
    for (const llm::Request& request : requests) {
      finishes_.push_back(request.max_tokens == 0 ? std::optional(Finish::max_tokens) : std::nullopt);
      statistics_.prompt_tokens += std::ssize(request.prompt);
    }
    if (cache_->is_busy.exchange(true)) {
      throw ArgumentError("the cache is in use by another generation: finish or cancel that one first");
    }
    if (has_ended()) release();
  }
  GenerationState(const GenerationState&) = delete;
  GenerationState& operator=(const GenerationState&) = delete;
  ~GenerationState() { release(); }

  std::size_t size() const { return finishes_.size(); }

  std::optional<Generation::Output> next() {
    const std::scoped_lock lock(working_);
    try {
      std::optional<Generation::Output> output;
      while (batch_ && !output && !has_ended()) output = advance(*batch_);
      if (has_ended()) release();
      return output;
    } catch (...) {
      // Work that failed leaves the cache's contents unknown.
      cache_->owner.reset();
      mark_cancelled(0, size());
      release();
      throw;
    }
  }

  /// If that was the last sequence, this waits for `next` to notice, so that the cache is free when it returns.
  void cancel(std::size_t first, std::size_t end) {
    mark_cancelled(first, end);
    if (!has_ended()) return;
    const std::scoped_lock lock(working_);
    release();
  }

  std::optional<Finish> finish(std::size_t sequence) const {
    const std::scoped_lock lock(reporting_);
    return finishes_[sequence];
  }

  Generation::Statistics statistics() const {
    const std::scoped_lock lock(reporting_);
    return statistics_;
  }

 private:
  /// Does one piece of work, which may not end in a token.
  std::optional<Generation::Output> advance(llm::Batch& batch) {
    if (!std::exchange(has_started_, true)) {
      const std::int64_t reused = batch.read_prompts([this](std::size_t sequence) { return !finish(sequence); });
      const std::scoped_lock lock(reporting_);
      statistics_.reused_tokens = reused;
      return {};
    }
    if (chosen_.empty()) {
      for (std::size_t sequence = 0; sequence < size(); ++sequence) {
        if (finish(sequence) == Finish::cancelled) batch.stop(sequence);
      }
      std::ranges::copy(batch.step(), std::back_inserter(chosen_));
      return {};
    }

    const llm::Batch::Chosen chosen = chosen_.front();
    chosen_.pop_front();
    const std::scoped_lock lock(reporting_);
    if (finishes_[chosen.output.sequence]) return {};
    finishes_[chosen.output.sequence] = chosen.finish;
    ++statistics_.generated_tokens;
    statistics_.prompt_time = batch.prompt_time();
    statistics_.decode_time = batch.decode_time();
    return chosen.output;
  }

  bool has_ended() const {
    const std::scoped_lock lock(reporting_);
    return std::ranges::all_of(finishes_, [](const std::optional<Finish>& each) { return each.has_value(); });
  }

  void mark_cancelled(std::size_t first, std::size_t end) {
    const std::scoped_lock lock(reporting_);
    for (std::size_t i = first; i < end; ++i) finishes_[i] = finishes_[i].value_or(Finish::cancelled);
  }

  void release() {
    if (!batch_) return;
    batch_.reset();
    std::exchange(cache_, nullptr)->is_busy = false;
  }

  /// Guards the members down to the next mutex. `next` holds it while it waits.
  std::mutex working_;
  std::shared_ptr<CacheState> cache_;
  std::optional<llm::Batch> batch_;
  bool has_started_ = false;
  std::deque<llm::Batch::Chosen> chosen_;

  mutable std::mutex reporting_;
  std::vector<std::optional<Finish>> finishes_;
  Generation::Statistics statistics_;
};

namespace {

void check_sequence(const detail::GenerationState& state, std::size_t sequence) {
  if (sequence >= state.size()) {
    throw IndexError(fmt::format("there is no sequence {} in a batch of {}", sequence, state.size()));
  }
}

}  // namespace

Generation llm::start_generation(std::shared_ptr<const detail::ModelState> model, const std::vector<Request>& requests,
                                 const Cache& cache) {
  return Access::make<Generation>(
      std::make_shared<detail::GenerationState>(std::move(model), requests, Access::state(cache)));
}

std::optional<Generation::Output> Generation::next() const { return Access::state(*this)->next(); }

void Generation::cancel() const { Access::state(*this)->cancel(0, Access::state(*this)->size()); }

void Generation::cancel(std::size_t sequence) const {
  check_sequence(*Access::state(*this), sequence);
  state_->cancel(sequence, sequence + 1);
}

std::optional<Finish> Generation::finish(std::size_t sequence) const {
  check_sequence(*Access::state(*this), sequence);
  return state_->finish(sequence);
}

Generation::Statistics Generation::statistics() const { return Access::state(*this)->statistics(); }

}  // namespace metalloid
