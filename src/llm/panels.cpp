#include "llm/panels.h"

#include <algorithm>
#include <array>

namespace metalloid::llm {
namespace {

constexpr std::uint32_t kLanes = 32;
/// With more, it pays to turn the weights into floats first.
constexpr std::int64_t kMostMatvecVectors = 4;
constexpr std::int64_t kSlabColumns = 128;
constexpr std::int64_t kMostTileVectors = 96;
constexpr std::int64_t kLeastTileVectors = 24;
constexpr std::int64_t kArrangedBytesAtOnce = std::int64_t{4} << 20;

/// As in kernels/llm/panel_matmul.metal.
struct Batch {
  std::int32_t vectors;
  std::int32_t blocks;
  std::int32_t tile_blocks;
};

void transpose_panels(const Tensor& array, std::int64_t panels) {
  // As integers, every type of one size shares a kernel.
  const Tensor all = array.view(size_of(array.dtype()) == 2 ? DType::uint16 : DType::uint32).reshape({panels, -1});
  const std::int64_t step = ceil_div(kArrangedBytesAtOnce * panels, static_cast<std::int64_t>(all.nbytes()));
  for (std::int64_t first = 0; first < panels; first += step) {
    const Tensor part = all.slice(0, first, first + step);
    const std::int64_t count = part.shape().front();
    part.reshape({count, -1, kPanelRows}).copy_from(part.clone().reshape({count, kPanelRows, -1}).transpose(1, 2));
    part.synchronize();  // So that the next copy can have this one's memory.
  }
}

std::int64_t panels_of(const Matrix& matrix) { return ceil_div(matrix.rows, kPanelRows); }

std::int64_t cores_of(const Encoder& encoder) { return encoder.device().info().compute_units; }

/// The macros of kernels/llm/panel.h.
KernelLaunch launch_on(const Matrix& matrix, std::string_view kernel) {
  return {.kernel = kernel,
          .macros = {{"T", real_type(matrix)},
                     {"BITS", matrix.bits},
                     {"GROUP", matrix.group_size},
                     {"ROWS", matrix.rows},
                     {"COLUMNS", matrix.columns}},
          .threads = kLanes};
}

/// The macros of kernels/llm/panel_product.h, and the arguments up to the output.
KernelLaunch launch_of(const Projection& projection, std::string_view kernel) {
  const Matrix& matrix = projection.matrix;
  const bool is_gated = projection.up != nullptr;
  KernelLaunch launch = launch_on(matrix, kernel);
  launch.macros.insert({{"OUTPUT", projection.output.dtype()},
                        {"ACCUMULATES", projection.accumulates},
                        {"MATRICES", is_gated ? 2 : 1},
                        {"ACTIVATION", static_cast<int>(projection.activation)},
                        {"BIASES", (matrix.bias ? 1 : 0) + (is_gated && projection.up->bias ? 2 : 0)}});
  for (const Matrix* each : {&matrix, is_gated ? projection.up : &matrix}) {
    launch.arguments.emplace_back(each->values);
    // The values stand in for what a matrix lacks.
    for (const auto* part : {&each->scales, &each->offsets, &each->bias}) {
      launch.arguments.emplace_back(part->value_or(each->values));
    }
  }
  launch.arguments.emplace_back(projection.output);
  return launch;
}

/// The macros of kernels/llm/read_vector.h, and the input, the norm's weights and epsilon, and the count of vectors.
void add_input(KernelLaunch& launch, const Projection& projection) {
  const Tensor& input = projection.input;
  launch.macros.insert(
      {{"INPUT", input.dtype()}, {"COLUMNS", projection.matrix.columns}, {"NORM", projection.norm.has_value()}});
  launch.arguments.insert(launch.arguments.end(), {input, projection.norm.value_or(input),
                                                   Bytes::of(projection.epsilon), Bytes::of(input.shape().front())});
}

/// More streams of memory make a core faster, but leave fewer threadgroups to share out evenly.
std::int64_t panels_side_by_side(std::int64_t panels, std::size_t matrices, std::int64_t cores) {
  // With one to four streams, as measured on an AMD EPYC.
  constexpr std::array kTimeForAByte = {1.6, 1.25, 1.05, 1.0};
  const auto time_with = [&](std::int64_t count) {
    return static_cast<double>(ceil_div(ceil_div(panels, count), cores) * count) *
           kTimeForAByte.at((static_cast<std::size_t>(count) * matrices) - 1);
  };
  std::int64_t best = 1;
  for (std::int64_t count = 2; static_cast<std::size_t>(count) * matrices <= kTimeForAByte.size(); ++count) {
    if (time_with(count) < time_with(best)) best = count;
  }
  return best;
}

void project_few(Encoder& encoder, const Projection& projection) {
  const std::int64_t panels = panels_of(projection.matrix);
  const std::int64_t in_group = panels_side_by_side(panels, projection.up != nullptr ? 2 : 1, cores_of(encoder));
  KernelLaunch launch = launch_of(projection, "panel_matvec");
  launch.macros.emplace("PANELS", in_group);
  add_input(launch, projection);
  launch.groups = {groups_for(panels, in_group)};
  encoder.launch(std::move(launch));
}

void project_many(Encoder& encoder, const Projection& projection) {
  const std::int64_t vectors = projection.input.shape().front();
  const Block block(encoder.device());
  const std::int64_t blocks = ceil_div(vectors, block.vectors);
  const std::int64_t panels = panels_of(projection.matrix);
  // Short tiles unpack the weights more often, but give each core several threadgroups.
  const std::int64_t tiles = std::clamp(ceil_div(4 * cores_of(encoder), panels), ceil_div(vectors, kMostTileVectors),
                                        ceil_div(vectors, kLeastTileVectors));
  const Batch batch = {.vectors = static_cast<std::int32_t>(vectors),
                       .blocks = static_cast<std::int32_t>(blocks),
                       .tile_blocks = static_cast<std::int32_t>(ceil_div(blocks, tiles))};
  const Tensor packed = encoder.scratch(
      "packed vectors", {ceil_div(projection.matrix.columns, kSlabColumns), blocks * block.vectors, kSlabColumns},
      DType::float32);

  KernelLaunch packing = {.kernel = "panel_inputs",
                          .macros = {{"DEPTH", kSlabColumns}},
                          .arguments = {packed},
                          .groups = {groups_for(blocks * block.vectors)},
                          .threads = kLanes};
  add_input(packing, projection);
  encoder.launch(std::move(packing));

  KernelLaunch product = launch_of(projection, "panel_matmul");
  product.macros.insert({{"TILE_BLOCKS", kMostTileVectors / block.vectors}, {"DEPTH", kSlabColumns}});
  product.macros.merge(block.macros());
  product.arguments.insert(product.arguments.end(), {packed, Bytes::of(batch)});
  product.groups = {groups_for(panels), groups_for(blocks, batch.tile_blocks)};
  encoder.launch(std::move(product));
}

}  // namespace

// The sums fill 12 of AVX2's 16 registers, or 24 of the 32 that the others have.
Block::Block(const Device& device) {
  if (device.info().architecture != "avx512") return;
  rows = 32;
  vectors = 12;
}

void arrange_in_panels(Matrix& matrix) {
  transpose_panels(matrix.values, panels_of(matrix));
  if (matrix.scales) transpose_panels(*matrix.scales, panels_of(matrix));
  if (matrix.offsets) transpose_panels(*matrix.offsets, panels_of(matrix));
  matrix.in_panels = true;
}

void project_panels(Encoder& encoder, const Projection& projection) {
  (projection.input.shape().front() <= kMostMatvecVectors ? project_few : project_many)(encoder, projection);
}

void embed_panels(Encoder& encoder, const Matrix& embedding, float scale, const Tensor& tokens,
                  std::int64_t token_stride, const Tensor& output) {
  KernelLaunch launch = launch_on(embedding, "panel_embed");
  launch.arguments = {embedding.values,
                      embedding.scales.value_or(embedding.values),
                      embedding.offsets.value_or(embedding.values),
                      output,
                      tokens,
                      Bytes::of(token_stride),
                      Bytes::of(scale)};
  launch.groups = {groups_for(output.shape().front())};
  encoder.launch(std::move(launch));
}

}  // namespace metalloid::llm
