#include "llm/matvec.h"

#include <algorithm>
#include <bit>

namespace metalloid::llm {
namespace {

struct Sizes {
  std::int32_t rows;
  std::int32_t vectors;
  float epsilon;
  float one = 1;
};

struct Tiling {
  std::int64_t width;
  std::int64_t threads;
  std::int64_t loads;
  std::int64_t rows;
  std::int64_t vectors;
};

/// The order of a row's sum depends on the columns alone, so a batch gives the bits that its vectors give alone.
Tiling choose_tiling(const Projection& projection) {
  constexpr std::int64_t kMaxThreads = 256;
  constexpr std::int64_t kMaxLoads = 2;
  constexpr std::int64_t kEnoughGroups = 256;
  const Matrix& matrix = projection.matrix;
  const std::int64_t width = matrix.bits != 0 ? 16 : move_width(matrix.columns, matrix.values.dtype());
  const std::int64_t packs = matrix.columns / width;
  const std::int64_t steps = ceil_div(packs, kMaxThreads);
  const std::int64_t loads = steps == 3 ? 3 : std::min(steps, kMaxLoads);
  const std::int64_t rounds = ceil_div(steps, loads);
  const std::int64_t threads = 32 * ceil_div(packs, 32 * loads * rounds);

  const std::int64_t matrices = projection.up != nullptr ? 2 : 1;
  const std::int64_t vectors = projection.input.shape()[0];
  const std::int64_t vectors_in_group = vectors <= 2 ? vectors : 4;
  // A pack has 16 bytes, or 8 at 4 bits.
  const auto packs_in_thread = std::uint64_t{matrix.bits == 4 ? 16U : 8U};
  auto rows = static_cast<std::int64_t>(std::bit_floor(packs_in_thread / static_cast<std::uint64_t>(loads)));
  rows = std::min(rows, 32 / vectors_in_group);
  while (rows > 2 && matrices * matrix.rows / rows < kEnoughGroups) rows /= 2;
  return {width, threads, loads, std::max(rows, matrices), vectors_in_group};
}

}  // namespace

void launch_matvec(Encoder& encoder, const Projection& projection) {
  const Matrix& matrix = projection.matrix;
  const bool is_gated = projection.up != nullptr;
  const Matrix& up = is_gated ? *projection.up : matrix;
  const Tiling tiling = choose_tiling(projection);
  const std::int64_t vectors = projection.input.shape()[0];
  const Sizes sizes{static_cast<std::int32_t>(matrix.rows), static_cast<std::int32_t>(vectors), projection.epsilon};
  // An argument that the kernel does not read still has to be bound.
  const Tensor& unused = matrix.values;
  encoder.launch(
      {.kernel = "matvec",
       .macros = {{"T", real_type(matrix)},
                  {"IN", projection.input.dtype()},
                  {"OUT", projection.output.dtype()},
                  {"BITS", matrix.bits},
                  {"GROUP", matrix.group_size},
                  {"COLUMNS", matrix.columns},
                  {"WIDTH", tiling.width},
                  {"LOADS", tiling.loads},
                  {"ROWS", tiling.rows},
                  {"VECTORS", tiling.vectors},
                  {"NORM", projection.norm.has_value()},
                  {"BIAS", matrix.bias.has_value()},
                  {"GATED", is_gated},
                  {"ACTIVATION", static_cast<int>(projection.activation)},
                  {"ACCUMULATES", projection.accumulates}},
       .arguments = {Bytes::of(sizes), matrix.values, matrix.scales.value_or(unused), matrix.offsets.value_or(unused),
                     matrix.bias.value_or(unused), up.values, up.scales.value_or(unused), up.offsets.value_or(unused),
                     up.bias.value_or(unused), projection.norm.value_or(unused), projection.input, projection.output},
       .groups = {groups_for(matrix.rows, is_gated ? tiling.rows / 2 : tiling.rows) *
                  groups_for(vectors, tiling.vectors)},
       .threads = static_cast<std::uint32_t>(tiling.threads)});
}

}  // namespace metalloid::llm
