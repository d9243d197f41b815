#include "ops/norm/slices.h"

#include "ops/support/builtin_launch.h"
#include "ops/support/checks.h"
#include "ops/support/sizes.h"

#include <algorithm>

namespace metalloid::ops::norm {
namespace {

using Macros = std::map<std::string, Macro>;
using Arguments = decltype(BuiltinLaunch::arguments);

constexpr std::int64_t kSimd = 32;
constexpr std::int64_t kMostThreads = 1024;
constexpr std::int64_t kPackBytes = 16;
/// Registers for a thread's share of a row: half of what it has in the largest threadgroup.
constexpr std::int64_t kShareRegisters = 32;
/// On the CPU a share is an array on the stack.
constexpr std::int64_t kCpuPacks = 1024;
/// On the CPU, a row up to this long goes to one lane, and a longer one to all 32.
constexpr std::int64_t kCpuLaneRow = kSimd - 1;

/// The elements of the widest pack that an operand's address allows.
std::int64_t aligned_width(const Operand& operand) {
  return static_cast<std::int64_t>(operand.alignment()) / bytes_of(operand.dtype());
}

Macros macros_of(const Job& job) {
  return {{"KIND", static_cast<int>(job.kind)}, {"T", job.x.dtype()}, {"U", job.y.dtype()}};
}

/// The first arguments of a kernel that maps, with their macros. What is absent has a stand-in that is never read.
Arguments mapping_arguments(const Job& job, Macros& macros) {
  const Operand weight = job.weight.value_or(job.bias.value_or(job.x));
  macros.insert({{"W", weight.dtype()}, {"HAS_WEIGHT", job.weight.has_value()}, {"HAS_BIAS", job.bias.has_value()}});
  return {job.x, weight, job.bias.value_or(weight), job.y};
}

void add_statistics(const Statistics& statistics, Macros& macros, Arguments& arguments) {
  if (statistics.variances) macros.emplace("STORED", statistics.summaries.dtype());
  arguments.emplace_back(statistics.summaries);
  arguments.emplace_back(statistics.variances.value_or(statistics.summaries));
}

Operand new_summaries(Planner& planner, std::int64_t count) { return planner.scratch({count, 4}, DType::float32); }

/// Summaries of the shape (outer, parts, slices, width) become (outer, slices).
Statistics merge(Planner& planner, const Job& job, const Operand& summaries, std::int64_t outer, std::int64_t parts,
                 std::int64_t slices, std::int64_t width) {
  const std::int64_t each = parts * width;
  if (each == 1) return {summaries};
  const std::int64_t results = outer * slices;
  const bool is_gpu = on_gpu(planner.problem());
  // Lone threads read neighbouring summaries if the width is 1.
  const bool has_threads = width == 1 && results >= (is_gpu ? compute_units(planner.problem()) * 256 : kSimd);
  std::int64_t team = each <= 8 || has_threads ? 1 : kSimd;
  if (is_gpu && team > 1 && each > 256) team = 256;
  const std::int64_t threads = is_gpu ? std::max<std::int64_t>(team, 128) : kSimd;

  struct Merge {
    std::int64_t results, parts;
    Divisor slices, width;
  };
  const Operand merged = new_summaries(planner, results);
  Macros macros = macros_of(job);
  macros.emplace("TEAM", team);
  launch(planner, {.file = "norm/merge.metal",
                   .kernel = "merge_summaries",
                   .macros = std::move(macros),
                   .arguments = {summaries, merged, Bytes::of(Merge{results, parts, slices, width})},
                   .groups = ceil_div(results, threads / team),
                   .threadgroup = {static_cast<std::uint32_t>(threads)}});
  return {merged};
}

/// How rows are dealt out to threads. See kernels/norm/row_share.h.
struct RowCut {
  std::int64_t width = 1;
  bool is_ragged = false;
  std::int64_t segment_length = 0;
  std::int64_t team = 1;
  std::int64_t packs = 1;
  std::int64_t turns = 1;
  std::int64_t threads = kSimd;
};

bool can_be_compact(const Job& job, const RowCut& cut) { return bytes_of(job.x.dtype()) == 2 && cut.width == 8; }

std::int64_t most_packs(const Job& job, const RowCut& cut) {
  return kShareRegisters / (can_be_compact(job, cut) ? 4 : cut.width);
}

/// Fills in the width. Packs keep to the alignment of memory in long rows, and to the rows' starts in short ones.
RowCut packed(const OpProblem& problem, const Job& job, const Rows& rows) {
  RowCut cut;
  if (on_cpu(problem)) return cut;
  cut.width = std::min(aligned_width(job.x), aligned_width(job.y));
  if (rows.plane != 0) cut.width = std::min(cut.width, floor_power_of_two(rows.plane));
  cut.is_ragged = rows.length % cut.width != 0 && rows.length >= kSimd * cut.width;
  while (!cut.is_ragged && rows.length % cut.width != 0) cut.width /= 2;
  return cut;
}

RowCut cut_for_cpu(Planner& planner, const Rows& rows, bool is_whole) {
  const bool is_short = rows.length <= kCpuLaneRow;
  // The last segment must fill the lanes too.
  std::int64_t segment = is_whole ? rows.length : std::min(rows.length, kCpuPacks * kSimd / 4);
  while (rows.length % segment != 0 && rows.length % segment < kSimd) --segment;
  return {.segment_length = segment,
          .team = is_short ? 1 : kSimd,
          .packs = is_short ? rows.length : kCpuPacks,
          .threads = threadgroup_setting(planner, rows.length <= 512 ? 256 : kSimd, kSimd, 256)};
}

RowCut cut_rows(Planner& planner, const Job& job, const Rows& rows, bool is_whole) {
  if (on_cpu(planner.problem())) return cut_for_cpu(planner, rows, is_whole);
  RowCut cut = packed(planner.problem(), job, rows);
  const std::int64_t pack_bytes = cut.width * bytes_of(job.x.dtype());
  const std::int64_t row_packs = rows.length / cut.width;

  // A thread takes about `share` packs. A long row's share is larger, so that two rows fit on a multiprocessor.
  const std::int64_t share = planner.setting("packs", is_whole && row_packs > 2048 ? 8 : 4, {2, 4, 8});
  const std::int64_t wanted = ceil_power_of_two(ceil_div(row_packs, share));
  const std::int64_t needed = is_whole ? ceil_power_of_two(ceil_div(row_packs, most_packs(job, cut))) : 1;
  const std::int64_t usual = is_whole ? std::clamp<std::int64_t>(std::max(wanted, needed), 128, kMostThreads) : 256;
  cut.threads = threadgroup_setting(planner, usual, std::max(needed, kSimd), kMostThreads);

  // A team's accesses should fill sectors of memory, and each element at an edge needs a thread.
  const std::int64_t least =
      cut.is_ragged ? 16 : std::min(floor_power_of_two(row_packs), pack_bytes >= 8 ? 64 / pack_bytes : 1);
  cut.team = std::min(std::max({wanted, needed, least}), cut.threads);
  cut.segment_length = rows.length;
  if (!is_whole) {
    const std::int64_t segments = ceil_div(rows.length, cut.team * std::min(share, most_packs(job, cut)) * cut.width);
    if (segments > 1) cut.segment_length = ceil_div(rows.length, segments * cut.width) * cut.width;
  }
  cut.packs = ceil_div(cut.segment_length / cut.width, cut.team);

  // Short rows are taken several at a time, to have enough loads in flight.
  const bool has_many = rows.count * cut.team >= compute_units(planner.problem()) * 4096;
  if (cut.team <= kSimd && has_many) {
    cut.turns =
        floor_power_of_two(std::min({4 * kPackBytes / (cut.packs * pack_bytes), 12 / cut.packs, std::int64_t{4}}));
  }
  return cut;
}

bool weights_are_aligned(const Job& job, const Rows& rows, const RowCut& cut) {
  if (cut.is_ragged) return false;
  if (rows.plane != 0) return rows.plane % (cut.packs == kCpuPacks ? kSimd : cut.width) == 0;
  const auto is_aligned = [&](const std::optional<Operand>& operand) {
    return !operand || aligned_width(*operand) >= std::min(cut.width, kPackBytes / bytes_of(operand->dtype()));
  };
  return is_aligned(job.weight) && is_aligned(job.bias);
}

/// A launch of rows.metal, which has no arguments yet, and the one that describes the rows.
std::pair<BuiltinLaunch, Bytes> row_launch(std::string_view kernel, const Job& job, const Rows& rows,
                                           const RowCut& cut) {
  struct Argument {
    std::int64_t segments, length, segment_length;
    Divisor segments_in_row, slices, groups;
    std::int64_t planes;
    Divisor plane;
    float epsilon;
    std::uint32_t zero;
  };
  const std::int64_t in_row = ceil_div(rows.length, cut.segment_length);
  const std::int64_t planes = rows.plane == 0 ? 1 : rows.length / rows.plane;
  const Argument argument{rows.count * in_row, rows.length, cut.segment_length, in_row,      rows.slices,
                          rows.groups,         planes,      rows.plane,         job.epsilon, 0};
  const bool has_planes = rows.plane != 0 && (job.weight || job.bias);
  const char* by_channel = planes == 1 ? "BY_ROW" : "BY_PLANE";
  const std::int64_t in_group = cut.turns * cut.threads / cut.team;

  Macros macros = macros_of(job);
  macros.insert({{"TEAM", cut.team},
                 {"PACKS", cut.packs},
                 {"WIDTH", cut.width},
                 {"RAGGED", cut.is_ragged},
                 {"COMPACT", can_be_compact(job, cut) && cut.packs > 4},
                 {"SEGMENTS", cut.turns},
                 {"AFFINE", has_planes ? by_channel : "BY_ELEMENT"},
                 {"ALIGNED", weights_are_aligned(job, rows, cut)}});
  return {{.file = "norm/rows.metal",
           .kernel = kernel,
           .macros = std::move(macros),
           .arguments = {},
           .groups = ceil_div(argument.segments, in_group),
           .threadgroup = {static_cast<std::uint32_t>(cut.threads)},
           .largest_index = (rows.count + in_group) * rows.length},
          Bytes::of(argument)};
}

/// How columns are dealt out to threads. See kernels/norm/columns.metal.
struct ColumnCut {
  std::int64_t width = 1;
  std::int64_t pitch = 0;
  /// Of a folded matrix, and of one part of it.
  std::int64_t rows = 0;
  std::int64_t part_rows = 0;
  std::int64_t down = 1;
  std::int64_t threads = kSimd;

  std::int64_t parts() const { return ceil_div(rows, part_rows); }
};

constexpr std::int64_t kBatch = 8;

ColumnCut cut_columns(Planner& planner, const Job& job, const Columns& columns, bool is_whole) {
  const bool is_gpu = on_gpu(planner.problem());
  const std::int64_t size = columns.length * columns.count;
  ColumnCut cut;
  cut.width = is_gpu ? std::min({aligned_width(job.x), aligned_width(job.y), std::int64_t{4}}) : 1;
  while (size % cut.width != 0) cut.width /= 2;

  // Folding fills a SIMD group's lanes and packs, and gives each column more summaries.
  std::int64_t fold = 1;
  const auto is_full = [&] {
    const std::int64_t pitch = columns.count * fold;
    return is_gpu ? pitch % cut.width == 0 && pitch >= kSimd * cut.width : pitch % kSimd == 0 || pitch >= 512;
  };
  while (!is_whole && !is_full() && columns.length / fold >= (is_gpu ? 64 : 16)) fold *= 2;
  cut.pitch = columns.count * fold;
  cut.rows = ceil_div(columns.length, fold);
  while (cut.pitch % cut.width != 0) cut.width /= 2;

  cut.threads = threadgroup_setting(planner, is_gpu ? 256 : kSimd, kSimd, 256);
  const std::int64_t batches = columns.matrices * size / (cut.width * kBatch * 1024 * compute_units(planner.problem()));
  const std::int64_t each = is_whole ? kBatch : kBatch * (is_gpu ? std::clamp<std::int64_t>(batches, 1, 8) : 32);
  if (is_gpu) cut.down = std::min(floor_power_of_two(cut.rows / each), cut.threads / kSimd);
  cut.part_rows = is_whole ? cut.rows : std::min(cut.rows, each * cut.down);
  return cut;
}

/// As `row_launch`.
std::pair<BuiltinLaunch, Bytes> column_launch(const OpProblem& problem, std::string_view kernel, const Job& job,
                                              const Columns& columns, const ColumnCut& cut) {
  struct Argument {
    std::int64_t matrices, size, pitch, part_size;
    Divisor parts, across, columns, in_slice, in_channel;
    std::int64_t slices;
    float epsilon;
    std::uint32_t padding;
  };
  const bool by_matrix = on_cpu(problem) && cut.pitch >= 8;
  const std::int64_t across = by_matrix ? ceil_div(cut.pitch, kSimd) : cut.pitch / cut.width;
  const std::int64_t size = columns.length * columns.count;
  const Argument argument{columns.matrices,   size,
                          cut.pitch,          cut.part_rows * cut.pitch,
                          cut.parts(),        across,
                          columns.count,      columns.in_slice,
                          columns.in_channel, columns.count / columns.in_slice,
                          job.epsilon,        0};
  const std::int64_t tiles = ceil_div(columns.matrices * cut.parts() * across, by_matrix ? 1 : kSimd);

  Macros macros = macros_of(job);
  macros.insert({{"WIDTH", cut.width},
                 {"DOWN", cut.down},
                 {"BATCH", cut.rows <= kBatch / 2 ? kBatch / 2 : kBatch},
                 {"BY_MATRIX", by_matrix}});
  return {{.file = "norm/columns.metal",
           .kernel = kernel,
           .macros = std::move(macros),
           .arguments = {},
           .groups = ceil_div(tiles, cut.threads / kSimd / cut.down),
           .threadgroup = {static_cast<std::uint32_t>(cut.threads)},
           .largest_index = job.x.size() + (kBatch * cut.down * cut.pitch)},
          Bytes::of(argument)};
}

}  // namespace

bool fits_registers(const OpProblem& problem, std::int64_t length, DType dtype) {
  return length <= (on_cpu(problem) ? kCpuPacks * kSimd : kMostThreads * kShareRegisters * 4 / bytes_of(dtype));
}

void normalize_rows(Planner& planner, const Job& job, const Rows& rows) {
  // Misaligned 16-bit elements take a register each.
  const RowCut widest = packed(planner.problem(), job, rows);
  if (on_gpu(planner.problem()) && rows.length / widest.width > kMostThreads * most_packs(job, widest)) {
    map_rows(planner, job, rows, summarize_rows(planner, job, rows));
    return;
  }
  auto [kernel, shape] = row_launch("normalize_rows", job, rows, cut_rows(planner, job, rows, true));
  kernel.arguments = mapping_arguments(job, kernel.macros);
  kernel.arguments.emplace_back(std::move(shape));
  launch(planner, std::move(kernel));
}

Statistics summarize_rows(Planner& planner, const Job& job, const Rows& rows) {
  const RowCut cut = cut_rows(planner, job, rows, false);
  const std::int64_t in_row = ceil_div(rows.length, cut.segment_length);
  const Operand summaries = new_summaries(planner, rows.count * in_row);
  auto [kernel, shape] = row_launch("summarize_rows", {job.kind, job.x, job.y}, rows, cut);
  kernel.arguments = {job.x, summaries, std::move(shape)};
  launch(planner, std::move(kernel));
  return merge(planner, job, summaries, 1, rows.count / rows.slices, rows.slices, in_row);
}

void map_rows(Planner& planner, const Job& job, const Rows& rows, const Statistics& statistics) {
  auto [kernel, shape] = row_launch("map_rows", job, rows, cut_rows(planner, job, rows, false));
  kernel.arguments = mapping_arguments(job, kernel.macros);
  kernel.arguments.emplace_back(std::move(shape));
  add_statistics(statistics, kernel.macros, kernel.arguments);
  launch(planner, std::move(kernel));
}

void softmax_columns(Planner& planner, const Job& job, const Columns& columns) {
  const ColumnCut cut = cut_columns(planner, job, columns, true);
  auto [kernel, shape] = column_launch(planner.problem(), "softmax_columns", job, columns, cut);
  kernel.arguments = {job.x, job.y, std::move(shape)};
  launch(planner, std::move(kernel));
}

Statistics summarize_columns(Planner& planner, const Job& job, const Columns& columns) {
  const ColumnCut cut = cut_columns(planner, job, columns, false);
  const Operand summaries = new_summaries(planner, columns.matrices * cut.parts() * cut.pitch);
  auto [kernel, shape] = column_launch(planner.problem(), "summarize_columns", job, columns, cut);
  kernel.arguments = {job.x, summaries, std::move(shape)};
  launch(planner, std::move(kernel));
  return merge(planner, job, summaries, columns.matrices, cut.parts() * cut.pitch / columns.count,
               columns.count / columns.in_slice, columns.in_slice);
}

void map_columns(Planner& planner, const Job& job, const Columns& columns, const Statistics& statistics) {
  const ColumnCut cut = cut_columns(planner, job, columns, false);
  auto [kernel, shape] = column_launch(planner.problem(), "map_columns", job, columns, cut);
  kernel.arguments = mapping_arguments(job, kernel.macros);
  kernel.arguments.emplace_back(std::move(shape));
  add_statistics(statistics, kernel.macros, kernel.arguments);
  launch(planner, std::move(kernel));
}

void take_weights(Planner& planner, Job& job, std::size_t weight, std::optional<std::size_t> bias) {
  const OpProblem& problem = planner.problem();
  const bool has_weight = problem.has_input(weight);
  const bool has_bias = bias && problem.has_input(*bias);
  std::optional<DType> dtype;
  if (has_weight && has_bias) dtype = promote(problem, problem.input(weight).dtype, problem.input(*bias).dtype);
  if (has_weight) job.weight = planner.contiguous(planner.input(weight), dtype);
  if (has_bias) job.bias = planner.contiguous(planner.input(*bias), dtype);
}

void check_parameter(const OpProblem& problem, std::size_t index, std::string_view name, const Shape& shape) {
  if (!problem.has_input(index)) return;
  require_float32_or_less(problem, name, problem.input(index).dtype);
  require_shape(problem, name, problem.input(index), shape);
}

}  // namespace metalloid::ops::norm
