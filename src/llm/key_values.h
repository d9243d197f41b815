// The memory of a cache.
#pragma once

#include "llm/model.h"

namespace metalloid::llm {

/// The keys and values of some sequences. A layer with a window keeps them in a ring that is a little longer than it.
class KeyValues {
 public:
  /// `capacity` is in positions of each sequence. What `old` holds is copied, on the stream.
  KeyValues(const detail::ModelState& model, const Stream& stream, std::int64_t sequences, std::int64_t capacity,
            const KeyValues* old = nullptr);

  std::int64_t capacity() const { return capacity_; }
  std::size_t bytes() const { return bytes_; }
  /// As `AttentionLayer::cache`.
  const Tensor& layer(std::size_t index) const { return layers_[index]; }

 private:
  std::int64_t capacity_;
  std::size_t bytes_ = 0;
  std::vector<Tensor> layers_;
};

/// Whether the rings still have what `position` attends to, when those up to `written` have been stored.
bool can_return_to(const Config& config, std::int64_t position, std::int64_t written);

}  // namespace metalloid::llm
