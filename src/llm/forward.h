// The transformer itself: a prompt a chunk at a time, and one step of a batch.
#pragma once

#include "llm/encoder.h"
#include "llm/key_values.h"

#include <functional>
#include <span>

namespace metalloid::llm {

/// Tokens of one sequence of a cache.
struct Prompt {
  std::span<const Token> tokens;
  std::int64_t sequence = 0;
  /// Of the first token. The cache has those before it.
  std::int64_t position = 0;
  /// If it is given, each token's row is written.
  std::optional<Tensor> logits = {};
};

/// Queues the work that stores the tokens' keys and values. It asks `is_wanted` between layers, and returns how many
/// tokens it has queued in full.
std::int64_t read_prompt(const detail::ModelState& model, const Stream& stream, const KeyValues& cache,
                         const Prompt& prompt, const std::function<bool()>& is_wanted);

/// A graph that reads each Sequence's token, and chooses its next. It is fastest at positions under `longest`.
Graph record_step(const detail::ModelState& model, const Stream& stream, const KeyValues& cache,
                  const Tensor& sequences, std::int64_t longest, bool all_greedy);

}  // namespace metalloid::llm
