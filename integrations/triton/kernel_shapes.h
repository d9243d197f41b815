// The `dims.NAME` and `require` parameters of a kernel: what shapes it takes, and what shapes it then gives.
#pragma once

#include "config.h"
#include "expression.h"

namespace metalloid::triton {

class KernelShapes {
 public:
  struct Solution {
    /// Those of `names()`.
    std::vector<std::int64_t> values;
    std::vector<Shape> outputs;
  };

  explicit KernelShapes(Config& config);

  /// What expressions may use: `batch`, the named extents, and each tensor's `NAME.size`.
  const std::vector<std::string>& names() const { return names_; }
  std::vector<Expression> parse_list(const std::string& parameter, std::string_view text) const;
  bool depends_on_batch(const Expression& expression) const;

  /// Throws if the inputs do not fit together.
  Solution solve(const std::vector<Shape>& inputs) const;

 private:
  /// One tensor's extents, after the batch's.
  struct Rule {
    /// An input's extent that has no expression gives the next name its value.
    std::vector<std::optional<Expression>> extents;
    /// With no `dims.NAME`, the input whose shape it has.
    std::optional<std::size_t> like;
  };

  Rule read_rule(const Port& port, bool is_input);
  void check_input(std::size_t index, const std::vector<Shape>& inputs, std::vector<std::int64_t>& values) const;

  Config& config_;
  std::size_t batch_axes_;
  std::vector<std::string> names_;
  std::vector<Rule> inputs_;
  std::vector<Rule> outputs_;
  std::vector<Expression> conditions_;
};

}  // namespace metalloid::triton
