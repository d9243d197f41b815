// The launches that softmax and the normalisations share. Each summarises slices of its input, and maps their elements
// by the summaries: see kernels/norm/summary.h.
#pragma once

#include <metalloid/op_definition.hpp>

#include <optional>

namespace metalloid::ops::norm {

/// As KIND in the kernels.
enum class Kind : std::uint8_t { softmax, log_softmax, standard, rms };

/// The operands have no gaps, and `y` lies as `x` does. The weight and the bias are of one type.
struct Job {
  Kind kind;
  Operand x;
  Operand y;
  std::optional<Operand> weight = {};
  std::optional<Operand> bias = {};
  float epsilon = 0;
};

/// The summaries of whole slices, or else running means with their variances.
struct Statistics {
  Operand summaries;
  std::optional<Operand> variances = {};
};

/// The operands as a matrix.
struct Rows {
  std::int64_t count;
  std::int64_t length;
  /// Row r belongs to the slice r % slices.
  std::int64_t slices = count;
  /// If it is not 0, a row is made of planes this long, each with one weight, and the weights repeat every `groups`
  /// rows. Otherwise each element of a row has a weight.
  std::int64_t plane = 0;
  std::int64_t groups = 1;
};

/// Whether `normalize_rows` can keep a row of this length in registers.
bool fits_registers(const OpProblem& problem, std::int64_t length, DType dtype);
/// In one launch. Each row is a slice.
void normalize_rows(Planner& planner, const Job& job, const Rows& rows);
Statistics summarize_rows(Planner& planner, const Job& job, const Rows& rows);
void map_rows(Planner& planner, const Job& job, const Rows& rows, const Statistics& statistics);

/// The operands as a stack of matrices, whose slices do not span matrices.
struct Columns {
  std::int64_t matrices;
  std::int64_t length;
  std::int64_t count;
  /// Neighbouring columns that make one slice, and that have one weight.
  std::int64_t in_slice = 1;
  std::int64_t in_channel = 1;
};

/// In one launch. Each column is a slice.
void softmax_columns(Planner& planner, const Job& job, const Columns& columns);
Statistics summarize_columns(Planner& planner, const Job& job, const Columns& columns);
void map_columns(Planner& planner, const Job& job, const Columns& columns, const Statistics& statistics);

/// Fills in the job's weight and bias from those inputs of the op that are given.
void take_weights(Planner& planner, Job& job, std::size_t weight, std::optional<std::size_t> bias);
/// Refuses an optional input of another shape, or of a type that is not float32 or less.
void check_parameter(const OpProblem& problem, std::size_t index, std::string_view name, const Shape& shape);

}  // namespace metalloid::ops::norm
