// One layer's attention, from its product with `attention_in` to the input of `attention_out`.
#pragma once

#include "llm/encoder.h"
#include "llm/weights.h"

namespace metalloid::llm {

struct AttentionLayer {
  const Config& config;
  const Weights& weights;
  std::size_t index;
  /// (sequences, 2 * key heads, slots, head size): the keys, then the values. Position `p` is at slot `p % slots`.
  Tensor cache;
};

/// For consecutive tokens of the cache's one sequence, from `position` on. It stores their keys and values, and attends
/// if there is an `output`, which has the model's type. It cannot be recorded.
void attend_to_prompt(Encoder& encoder, const AttentionLayer& layer, const Tensor& product, std::int64_t position,
                      const std::optional<Tensor>& output);

/// For one token of each Sequence. Any position is right, but those under `longest` are fastest.
void attend_to_cache(Encoder& encoder, const AttentionLayer& layer, const Tensor& product, const Tensor& sequences,
                     std::int64_t longest, const Tensor& output);

}  // namespace metalloid::llm
