// What the decoder needs to know of a model. Nothing past this point knows a family's name.
#pragma once

#include <metalloid/llm.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace metalloid::llm {

/// As in kernels/llm/activation.h.
enum class Activation : std::uint8_t { silu, gelu_tanh };

/// Rotary position embedding. Feature `i` of a head and feature `i + head_size / 2` turn together.
struct Rotation {
  /// The angle for each position, one for each pair.
  std::vector<float> frequencies;
  /// Multiplies the sines and cosines.
  float gain = 1;
};

struct LayerConfig {
  /// A query sees this many keys, its own among them. 0 is no limit.
  std::int64_t window = 0;
  /// An index into `Config::rotations`.
  std::size_t rotation = 0;
};

struct Config {
  std::string architecture;
  std::int64_t vocabulary = 0;
  std::int64_t context = 0;
  std::int64_t hidden_size = 0;
  std::int64_t mlp_size = 0;
  std::int64_t heads = 0;
  /// It divides `heads`.
  std::int64_t key_heads = 0;
  /// Even, and at most 512.
  std::int64_t head_size = 0;
  std::vector<LayerConfig> layers;
  std::vector<Rotation> rotations;

  Activation activation = Activation::silu;
  float epsilon = 0;
  /// Multiplies the products of queries and keys.
  float score_scale = 1;
  /// Logits become `cap * tanh(logit / cap)`. 0 is no cap.
  float logit_cap = 0;
  std::vector<Token> stop_tokens;
};

}  // namespace metalloid::llm
