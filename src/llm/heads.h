// What attention over a prompt and over the cache have in common.
#pragma once

#include "llm/attention.h"

#include <algorithm>
#include <limits>

namespace metalloid::llm {

inline std::int32_t narrow(std::int64_t count) { return static_cast<std::int32_t>(count); }

/// The keys that a query sees at most.
inline std::int64_t window_of(const AttentionLayer& layer) {
  constexpr std::int64_t kNoLimit = std::numeric_limits<std::int32_t>::max();
  const std::int64_t window = layer.config.layers[layer.index].window;
  return window == 0 ? kNoLimit : std::min(window, kNoLimit);
}

/// What kernels/llm/heads.h needs.
struct Heads {
  Heads(const AttentionLayer& layer, const Tensor& product)
      : gain(layer.config.rotations[layer.config.layers[layer.index].rotation].gain),
        frequencies(layer.weights.frequencies[layer.config.layers[layer.index].rotation]),
        query_norm(layer.weights.layers[layer.index].query_norm.value_or(frequencies)),
        key_norm(layer.weights.layers[layer.index].key_norm.value_or(frequencies)),
        macros({{"T", layer.weights.dtype},
                {"IN", product.dtype()},
                {"HEADS", layer.config.heads},
                {"KEY_HEADS", layer.config.key_heads},
                {"HEAD_SIZE", layer.config.head_size},
                {"HEAD_NORM", layer.weights.layers[layer.index].query_norm.has_value()}}) {}

  float gain;
  Tensor frequencies;
  Tensor query_norm;
  Tensor key_norm;
  std::map<std::string, Macro> macros;
};

}  // namespace metalloid::llm
