#include "llm/cache.h"

#include "runtime/state.h"

#include <algorithm>

namespace metalloid {

void detail::CacheState::serve(const std::shared_ptr<const ModelState>& model, std::size_t sequences) {
  if (owner.lock() == model && rows.size() == sequences) return;
  stream = model->device.create_stream();
  memory.reset();
  bytes = 0;
  rows.assign(sequences, {});
  owner = model;
}

std::int64_t detail::CacheState::keep_start_of(const ModelState& model, std::size_t row,
                                               std::span<const llm::Token> tokens) {
  Row& held = rows[row];
  std::int64_t kept = std::ranges::mismatch(held.tokens, tokens).in2 - tokens.begin();
  if (!llm::can_return_to(model.config, kept, held.written)) kept = 0;
  if (kept == 0) held.written = 0;
  held.tokens.resize(static_cast<std::size_t>(kept));
  return kept;
}

void detail::CacheState::reserve(const ModelState& model, std::int64_t needed, std::int64_t most) {
  // A large `max_tokens` often stands for "no limit", so only this much of it is provided for at once.
  constexpr std::int64_t kMostAhead = 2048;
  // The pool would keep each outgrown block, and nothing would ask for its size again.
  constexpr std::size_t kWorthFreeing = std::size_t{8} << 20;
  const std::int64_t capacity = memory ? memory->capacity() : 0;
  if (needed <= capacity) return;
  const std::int64_t wanted = std::max(std::min(most, needed + kMostAhead), capacity + (capacity / 2));
  llm::KeyValues grown(model, stream.value(), std::ssize(rows), std::min(wanted, model.config.context),
                       memory ? &*memory : nullptr);
  memory = std::move(grown);
  if (bytes.exchange(memory->bytes()) < kWorthFreeing) return;
  stream->synchronize();
  Access::state(model.device)->pool.trim();
}

llm::Cache::Cache() : state_(std::make_shared<detail::CacheState>()) {}

std::size_t llm::Cache::bytes() const { return detail::Access::state(*this)->bytes; }

}  // namespace metalloid
