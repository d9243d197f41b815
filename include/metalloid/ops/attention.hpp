#pragma once

#include <metalloid/export.hpp>
#include <metalloid/op.hpp>

#include <cstdint>
#include <optional>

namespace metalloid::ops {

struct AttentionParameters {
  /// True where a query sees a key, or numbers that are added to the scores.
  std::optional<Tensor> attn_mask = {};
  bool is_causal = false;
  /// By default, one over the root of the head's size.
  std::optional<double> scale = {};
  /// Lets each head of keys and values serve several neighbouring heads of queries.
  bool enable_gqa = false;
  /// A query sees only the keys that are fewer than this many places from it.
  std::optional<std::int64_t> window = {};
  /// The place of the first query among the keys, for `is_causal` and `window`.
  std::int64_t query_offset = 0;
};

/// The inputs have the shape (..., heads, rows, features).
METALLOID_API Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                                  const AttentionParameters& parameters = {},
                                                  const OpOptions& options = {});

struct RopeParameters {
  /// The first position: an integer, or a tensor with one for each entry of the batch.
  OpInput offset = 0;
  /// How many of the first features are turned. By default, all.
  std::optional<std::int64_t> dims = {};
  /// Whether a pair are neighbours. Otherwise they are `dims / 2` apart.
  bool interleaved = false;
  double base = 10000;
  /// Multiplies the positions.
  double scale = 1;
  /// The angle of each pair for one position, in place of the powers of `base`.
  std::optional<Tensor> frequencies = {};
};

/// Rotary position embedding of (batch, heads, positions, features). The heads, and then the batch, may be left out.
METALLOID_API Tensor rope(const Tensor& input, const RopeParameters& parameters = {}, const OpOptions& options = {});

}  // namespace metalloid::ops
