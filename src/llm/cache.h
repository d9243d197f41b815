// What lies behind a Cache: its memory, and the tokens that are in it.
#pragma once

#include "llm/key_values.h"

#include <atomic>
#include <span>

namespace metalloid::detail {

/// Only the generation that has set `is_busy` calls these.
struct CacheState {
  struct Row {
    /// Those whose keys and values are stored, or queued to be.
    std::vector<llm::Token> tokens;
    /// No position from this one on has been stored. Work that ran ahead, or was abandoned, counts.
    std::int64_t written = 0;
  };

  /// Starts afresh, unless it last served this model and this many sequences.
  void serve(const std::shared_ptr<const ModelState>& model, std::size_t sequences);
  /// Forgets all of a row that does not start `tokens`, and returns how much is left.
  std::int64_t keep_start_of(const ModelState& model, std::size_t row, std::span<const llm::Token> tokens);
  /// Makes room for at least `needed` positions, of the `most` that this generation can reach.
  void reserve(const ModelState& model, std::int64_t needed, std::int64_t most);

  std::atomic<bool> is_busy = false;
  std::atomic<std::size_t> bytes = 0;
  std::weak_ptr<const ModelState> owner;
  /// All work on the memory goes here, which orders one generation after the last.
  std::optional<Stream> stream;
  std::optional<llm::KeyValues> memory;
  std::vector<Row> rows;
};

}  // namespace metalloid::detail
