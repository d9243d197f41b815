// One call of attention, checked.
#pragma once

#include "ops/support/builtin_launch.h"

namespace metalloid::ops {

struct Attention {
  DType dtype = DType::float32;
  /// The axes before the heads.
  Shape batch;
  std::int64_t heads = 1;
  std::int64_t key_heads = 1;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t depth = 0;
  std::int64_t value_depth = 0;
  /// Query i sees the keys from i - behind to i + ahead. Neither is further from 0 than it need be.
  std::int64_t behind = 0;
  std::int64_t ahead = 0;
  double scale = 1;
  bool has_mask = false;

  std::int64_t sharing() const { return heads / key_heads; }
};

/// Each has the shape (batch, heads, rows, columns). All but the mask are dense along their rows.
struct AttentionOperands {
  Operand query;
  Operand key;
  Operand value;
  std::optional<Operand> mask;
  Operand out;
};

/// The input, broadcast to (batch..., heads, rows, columns), with the batch as one axis.
Operand by_heads(Planner& planner, const Operand& input, const Shape& batch, std::int64_t heads, bool needs_dense_rows);

bool supports_hopper(const OpProblem& problem, const Attention& attention);
void launch_hopper(Planner& planner, const Attention& attention, const AttentionOperands& operands);
void launch_flash(Planner& planner, const Attention& attention, const AttentionOperands& operands);
void launch_split_keys(Planner& planner, const Attention& attention, const AttentionOperands& operands);

}  // namespace metalloid::ops
