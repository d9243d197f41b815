// Drives the device for one batch of requests. It knows nothing of threads.
#pragma once

#include "llm/cache.h"
#include "llm/sampler.h"

#include <deque>
#include <functional>

namespace metalloid::llm {

/// The device moves each sequence on by itself. The host only keeps a few steps queued, and follows behind: it reads
/// the tokens on a second stream, and stops a sequence that has reached a stop token.
class Batch {
 public:
  struct Chosen {
    Generation::Output output;
    /// Given with a sequence's last token.
    std::optional<Finish> finish;
  };

  /// The requests have been checked. The cache is the caller's alone, for as long as this lives.
  Batch(std::shared_ptr<const detail::ModelState> model, std::vector<Request> requests, detail::CacheState& cache);

  /// Queues the prompts, but for those that stop being wanted. Returns the tokens that the cache had already.
  std::int64_t read_prompts(const std::function<bool(std::size_t)>& is_wanted);
  /// Waits for the next step. It returns a token for each sequence that has not ended, and none once all have.
  std::vector<Chosen> step();
  void stop(std::size_t sequence);

  /// These cover the steps that have been waited for.
  std::chrono::duration<double> prompt_time() const { return prompt_time_; }
  std::chrono::duration<double> decode_time() const { return decode_time_; }

 private:
  struct Progress {
    /// What the sequence's first step reads.
    std::int64_t first_position = 0;
    /// It ends after this many.
    std::int64_t steps = 0;
    /// What the next step that the host looks at has read.
    Token token = 0;
  };

  /// The most that `value` gives for a sequence that needs the step of that number, or 0 if none does.
  std::int64_t largest(std::int64_t step, const std::function<std::int64_t(const Progress&)>& value) const;
  void reserve(std::int64_t step);
  void queue_step();
  Chosen accept(std::size_t sequence, const Sequence& state);

  std::shared_ptr<const detail::ModelState> model_;
  std::vector<Request> requests_;
  detail::CacheState& cache_;
  std::vector<Progress> progress_;
  std::optional<Stream> reader_;
  std::optional<Tensor> sequences_;

  std::optional<Graph> graph_;
  /// The graph serves positions under this.
  std::int64_t graph_limit_ = 0;
  std::deque<Event> queued_;
  std::int64_t steps_done_ = 0;
  /// The start of the prompts, and later the end of the first step.
  std::optional<Event> origin_;
  std::chrono::duration<double> prompt_time_ = {};
  std::chrono::duration<double> decode_time_ = {};
};

}  // namespace metalloid::llm
