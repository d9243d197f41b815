// Chooses each sequence's next token on the device, and moves the sequence on.
#pragma once

#include "llm/encoder.h"

#include <metalloid/llm.hpp>

#include <array>

namespace metalloid::llm {

/// The latest tokens that a sequence keeps for the host, which is never that many steps behind.
inline constexpr std::int32_t kRecentTokens = 8;
/// Stands in `Sequence::recent` for a token whose logits had a NaN or +infinity, or nothing above -infinity.
inline constexpr Token kNoToken = -1;

/// As in kernels/llm/sequence.h.
struct Sequence {
  /// What the next step reads, and where in the sequence that stands.
  Token token = 0;
  std::int32_t position = 0;
  /// A step changes nothing of a sequence whose position has reached this.
  std::int32_t end = 0;
  float temperature = 0;
  std::int32_t top_k = 0;
  float top_p = 1;
  std::uint64_t seed = 0;
  /// The token that was chosen after position `p` is at `p % kRecentTokens`.
  std::array<Token, kRecentTokens> recent = {};
};

/// `logits` is float32 of shape (sequences, vocabulary), and may be overwritten. `sequences` holds a Sequence for each
/// row. For each that has not ended, this sets `token` and `recent`, and adds 1 to `position`. In place of `kNoToken`,
/// `token` becomes 0. A draw depends only on the row, the settings, the seed and the position. `all_greedy` says that
/// every temperature is 0.
void choose_tokens(Encoder& encoder, const Tensor& logits, const Tensor& sequences, bool all_greedy);

}  // namespace metalloid::llm
