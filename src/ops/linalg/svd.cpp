// The singular value decomposition, by Jacobi's method after a pivoted QR (Drmac and Veselic).
//
//   1. Reflections give A = Q R, where the columns of R are those of a triangle in some order.
//   2. Rotations J make the columns of R^T orthogonal: R^T J = V S. The pivoting grades those columns, so the sweeps
//   are
//      few whatever A's condition is.
//   3. A = (Q J) S V^T.
//
// Nothing waits for the device. The plan has launches for every sweep that may be needed, and those past the last that
// is needed do nothing.
#include "ops/builtin_ops.h"
#include "ops/support/builtin_launch.h"
#include "ops/support/checks.h"
#include "ops/support/sizes.h"

#include <metalloid/ops/linalg.hpp>

#include <algorithm>
#include <cmath>

namespace metalloid::ops {
namespace {

constexpr std::int64_t kDefaultSweeps = 60;
constexpr std::int64_t kMaxSweeps = 100;
// The plan's length grows with it.
constexpr std::int64_t kMaxOrder = 32768;
constexpr std::int64_t kSmallOrder = 32;
// As in kernels/linalg/svd_blocks.metal.
constexpr std::int64_t kBlock = 8;

// As in kernels/linalg/.
struct Sizes {
  std::int64_t matrices;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t padded_rows = 0;
  std::int64_t padded_columns = 0;
  std::int64_t height = 0;
  std::int64_t upper_height = 0;
  float rotates_above = 0;
  float unsettled_above = 0;
};

struct MatrixStrides {
  std::int64_t row;
  std::int64_t column;
};

struct Steps {
  std::int64_t first;
  std::int64_t last;
  std::int64_t slices;
};

struct Schedule {
  std::int32_t slices;
  std::int32_t sweeps;
  std::int32_t first_round;
  std::int32_t last_round;
  std::int32_t is_first_sweep = 0;
};

struct Vectors {
  std::int64_t left_count;
  MatrixStrides left;
  MatrixStrides right;
};

using Arguments = std::vector<std::variant<Operand, Bytes>>;

Sizes sizes_of(const OpProblem& problem) {
  const Shape& shape = problem.input(0).shape;
  const auto [columns, rows] = std::minmax(shape[shape.size() - 2], shape.back());
  return {product(shape, 0, shape.size() - 2), rows, columns};
}

std::vector<Layout> infer(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  require_rank(problem, "A", input, 2, tensor::kMaxRank);
  if (input.dtype != DType::float32 && input.dtype != DType::float64) {
    refuse(problem, "expected float32 or float64 for A, but got {}", to_string(input.dtype));
  }
  const std::int64_t sweeps = problem.integer("max_sweeps");
  if (sweeps < 1 || sweeps > kMaxSweeps) {
    refuse(problem, "expected max_sweeps from 1 to {}, but got {}", kMaxSweeps, sweeps);
  }
  const std::int64_t order = sizes_of(problem).columns;
  if (order > kMaxOrder) refuse(problem, "expected a shorter side of at most {}, but got {}", kMaxOrder, order);

  Layout values{Shape(input.shape.begin(), input.shape.end() - 1), input.dtype};
  values.shape.back() = order;
  if (!problem.has("full_matrices")) return {values};

  const bool is_full = problem.flag("full_matrices");
  const std::size_t row_axis = input.shape.size() - 2;
  Layout u{input.shape, input.dtype};
  Layout vh = u;
  u.shape.back() = is_full ? input.shape[row_axis] : order;
  vh.shape[row_axis] = is_full ? input.shape.back() : order;
  return {u, values, vh};
}

/// Plans the stages that both variants have.
class Decomposition {
 public:
  /// The rotated matrix has a multiple of `column_step` columns, and each of its halves a multiple of `row_step` rows.
  Decomposition(Planner& planner, std::int64_t column_step, std::int64_t row_step)
      : planner_(planner), problem_(planner.problem()), sizes_(sizes_of(problem_)) {
    threads_ = on_cpu(problem_) ? 32 : sizes_.rows > 8192 ? 256 : 128;
    lanes_ = on_cpu(problem_) ? 32 : sizes_.rows <= 32 ? 4 : sizes_.rows <= 256 ? 32 : threads_;
    sizes_.padded_rows = round_up(sizes_.rows, lanes_);
    sizes_.padded_columns = round_up(sizes_.columns, column_step);
    sizes_.upper_height = round_up(sizes_.columns, row_step);
    sizes_.height = sizes_.upper_height * (has_vectors() ? 2 : 1);
    set_thresholds();
  }

  const Sizes& sizes() const { return sizes_; }

  /// Rotations lose a few digits, so floats are worked on as doubles wherever the hardware has them.
  DType real() const { return problem_.software_float64 ? element() : DType::float64; }

  std::map<std::string, Macro> macros(std::int64_t lanes) const {
    return {{"ELEMENT", element()}, {"REAL", real()}, {"LANES", lanes}};
  }

  /// `rotate` adds the second stage. It gets the matrices to rotate and a zeroed row of flags for each of `flag_rows`,
  /// and leaves the last row set for the matrices that have not converged.
  void plan(std::int64_t flag_rows, const std::function<void(const Operand&, const Operand&)>& rotate) {
    const std::int64_t matrices = sizes_.matrices;
    const std::int64_t columns = sizes_.columns;
    const Operand words = planner_.scratch({flag_rows + 1, matrices}, DType::int32);
    const Operand largest = words.view({matrices}, {}, flag_rows * matrices);
    const Operand work = planner_.scratch({matrices, columns, sizes_.padded_rows}, real());
    const Operand squares = planner_.scratch({matrices, 2, columns}, real());
    const Operand pivots = planner_.scratch({matrices, columns}, DType::int32);
    const Operand reflectors = planner_.scratch({matrices, columns, 2}, real());
    const Operand rotated = planner_.scratch({matrices, sizes_.padded_columns, sizes_.height}, real());
    planner_.fill(words, 0);
    planner_.fill(rotated, 0);

    const Bytes sizes = Bytes::of(sizes_);
    const Operand input = planner_.contiguous(planner_.input(0));
    for_columns(kReflect, "svd_measure", {input, largest, sizes}, columns);
    for_columns(kReflect, "svd_load", {input, largest, work, squares, sizes, Bytes::of(strides_for(columns))}, columns);
    reflect({work, squares, pivots, reflectors, rotated, sizes});

    rotate(rotated, words.view({flag_rows, matrices}));

    const Operand unsettled = words.view({matrices}, {}, (flag_rows - 1) * matrices);
    const Operand norms = squares.view({matrices, columns});
    for_columns(kResults, "svd_norms", {rotated, largest, unsettled, norms, sizes}, columns, true);
    for_columns(kResults, "svd_values", {norms, largest, planner_.output(has_vectors() ? 1 : 0), sizes}, columns);
    if (!has_vectors()) return;

    const std::int64_t count = problem_.flag("full_matrices") ? sizes_.rows : columns;
    const Vectors vectors{count, strides_for(count), is_wide() ? MatrixStrides{columns, 1} : MatrixStrides{1, columns}};
    const Operand scratch = planner_.scratch({matrices, count, sizes_.padded_rows}, real());
    for_columns(kResults, "svd_vectors",
                {rotated, norms, work, pivots, reflectors, scratch, planner_.output(is_wide() ? 2 : 0),
                 planner_.output(is_wide() ? 0 : 2), sizes, Bytes::of(vectors)},
                count);
  }

 private:
  static constexpr std::string_view kReflect = "linalg/svd_reflect.metal";
  static constexpr std::string_view kResults = "linalg/svd_results.metal";

  DType element() const { return problem_.input(0).dtype; }
  bool has_vectors() const { return problem_.outputs.size() == 3; }
  bool is_wide() const { return problem_.input(0).shape.back() > sizes_.columns; }
  std::int64_t teams() const { return threads_ / lanes_; }

  /// Of the input, or of the vectors of its longer side, as a matrix of `rows` by `count`.
  MatrixStrides strides_for(std::int64_t count) const {
    return is_wide() ? MatrixStrides{1, sizes_.rows} : MatrixStrides{count, 1};
  }

  /// A cosine cannot be known better than the rounding of its sum allows, and need not be known better than the
  /// results are rounded.
  void set_thresholds() {
    const double root = std::sqrt(static_cast<double>(sizes_.columns));
    const double epsilon = real() == DType::float64 ? 0x1p-52 : 0x1p-23;
    const bool is_rounded = real() != element();
    const double unsettled = is_rounded ? 0x1p-21 / std::max(root, 8.0) : (4 + root) * epsilon;
    const double rotates = is_rounded ? unsettled / 16 : epsilon / 2;
    sizes_.unsettled_above = static_cast<float>(unsettled * unsettled);
    sizes_.rotates_above = static_cast<float>(rotates * rotates);
  }

  void launch_teams(std::string_view file, std::string_view kernel, Arguments arguments, std::int64_t groups,
                    bool reports = false) {
    launch(planner_, {.file = file,
                      .kernel = kernel,
                      .macros = macros(lanes_),
                      .arguments = std::move(arguments),
                      .groups = groups,
                      .threadgroup = {static_cast<std::uint32_t>(threads_)},
                      .checks_indices = reports});
  }

  void for_columns(std::string_view file, std::string_view kernel, Arguments arguments, std::int64_t columns,
                   bool reports = false) {
    launch_teams(file, kernel, std::move(arguments), ceil_div(sizes_.matrices * columns, teams()), reports);
  }

  /// One threadgroup can take all of a matrix's steps in one launch. Several need a launch for each.
  void reflect(const Arguments& arguments) {
    const std::int64_t columns = sizes_.columns;
    const std::int64_t units = compute_units(problem_);
    const bool is_small = on_cpu(problem_) ? sizes_.rows * columns <= 16384 : columns <= teams();
    const bool is_whole = is_small || sizes_.matrices >= units * (on_cpu(problem_) ? 1 : 4);
    const std::int64_t slices =
        is_whole ? 1 : std::min(ceil_div(columns, teams()), units * (on_cpu(problem_) ? 2 : 16));
    const std::int64_t run = is_whole ? columns : 1;
    for (std::int64_t step = 0; step < columns; step += run) {
      Arguments all = arguments;
      all.emplace_back(Bytes::of(Steps{step, step + run, slices}));
      launch_teams(kReflect, "svd_reflect", std::move(all), sizes_.matrices * slices);
    }
  }

  Planner& planner_;
  const OpProblem& problem_;
  Sizes sizes_;
  std::int64_t threads_;
  std::int64_t lanes_;
};

/// The full vectors of a matrix with no elements are the identity.
void plan_empty(Planner& planner) {
  for (const std::size_t index : {0, 2}) {
    const Operand output = planner.output(index);
    if (output.size() == 0) continue;
    const std::int64_t side = output.shape().back();
    planner.fill(output, 0);
    planner.fill(output.view({output.size() / (side * side), side}, {side * side, side + 1}), 1);
  }
}

void plan_small(Planner& planner) {
  const OpProblem& problem = planner.problem();
  const std::int64_t columns = sizes_of(problem).columns;
  if (columns == 0) {
    plan_empty(planner);
    return;
  }
  const bool is_software = problem.software_float64 && problem.input(0).dtype == DType::float64;
  const std::int64_t lanes = on_cpu(problem) || is_software ? 32 : 4;
  const std::int64_t order = columns <= 8 && lanes == 4 ? 8 : kSmallOrder;
  const std::int64_t enough = on_cpu(problem) ? 32 : std::clamp<std::int64_t>(order / 2 * lanes, 32, 256);
  const std::uint32_t threads = threadgroup_setting(planner, enough, 32, 256);

  Decomposition decomposition(planner, 2, order);
  decomposition.plan(1, [&](const Operand& rotated, const Operand& flags) {
    auto macros = decomposition.macros(lanes);
    macros.emplace("ORDER", order);
    launch(planner,
           {.file = "linalg/svd_small.metal",
            .kernel = "svd_small",
            .macros = std::move(macros),
            .arguments = {rotated, flags, Bytes::of(decomposition.sizes()), Bytes::of(problem.integer("max_sweeps"))},
            .groups = decomposition.sizes().matrices,
            .threadgroup = {threads}});
  });
}

/// The first sweeps spread each matrix over the device, with a launch for each round. One more launch has the rest,
/// with a threadgroup for each matrix. That saves idle launches, but is slow, so a large matrix must seldom get there.
std::int64_t spread_sweeps(const OpProblem& problem, const Sizes& sizes) {
  const std::int64_t sweeps = problem.integer("max_sweeps");
  if (sizes.padded_columns == 2 * kBlock || sizes.matrices >= 2 * compute_units(problem)) return 0;
  return std::min<std::int64_t>(sweeps, sizes.columns <= 256 ? 12 : 30);
}

void plan_blocks(Planner& planner) {
  const OpProblem& problem = planner.problem();
  Decomposition decomposition(planner, 2 * kBlock, on_cpu(problem) ? 32 : 64);
  const Sizes& sizes = decomposition.sizes();
  const auto blocks = static_cast<std::int32_t>(sizes.padded_columns / kBlock);
  // Apple's GPUs may not have the registers for the largest group.
  const std::int64_t most = problem.device.info().backend == "metal" ? 256 : 512;
  const std::int64_t on_a_gpu = sizes.matrices * blocks / 2 <= compute_units(problem) ? most : 128;
  const std::uint32_t threads = threadgroup_setting(planner, on_cpu(problem) ? 32 : on_a_gpu, 32, most);

  const std::int64_t spread = spread_sweeps(problem, sizes);
  const auto rest = static_cast<std::int32_t>(problem.integer("max_sweeps") - spread);
  decomposition.plan(spread + (rest > 0 ? 2 : 1), [&](const Operand& rotated, const Operand& flags) {
    const auto flags_of = [&](std::int64_t row) { return flags.view({sizes.matrices}, {}, row * sizes.matrices); };
    const auto add = [&](std::int64_t sweep, Schedule schedule) {
      schedule.is_first_sweep = sweep == 0 ? 1 : 0;
      launch(planner,
             {.file = "linalg/svd_blocks.metal",
              .kernel = "svd_blocks",
              .macros = decomposition.macros(32),
              .arguments = {rotated, flags_of(sweep), flags_of(sweep + 1), Bytes::of(sizes), Bytes::of(schedule)},
              .groups = sizes.matrices * schedule.slices,
              .threadgroup = {threads}});
    };
    for (std::int64_t sweep = 0; sweep < spread; ++sweep) {
      for (std::int32_t round = 0; round < blocks - 1; ++round) add(sweep, {blocks / 2, 1, round, round + 1});
    }
    if (rest > 0) add(spread, {1, rest, 0, blocks - 1});
  });
}

}  // namespace

void add_svd_ops(Definitions& ops) {
  const auto is_small = [](const OpProblem& problem) { return sizes_of(problem).columns <= kSmallOrder; };
  const auto has_columns = [](const OpProblem& problem) { return sizes_of(problem).columns > 0; };
  OpDefinition definition{.name = "svdvals",
                          .inputs = {{"A"}},
                          .attributes = {{"max_sweeps", kDefaultSweeps}},
                          .infer = infer,
                          .variants = {{"small", plan_small, is_small}, {"blocks", plan_blocks, has_columns}}};
  ops.push_back(definition);
  definition.name = "svd";
  definition.attributes.emplace("full_matrices", true);
  ops.push_back(std::move(definition));
}

SvdResult svd(const Tensor& a, bool full_matrices, const OpOptions& options) {
  static const Op op = Op::find("svd");
  const std::vector<Tensor> results = op({a}, {{"full_matrices", full_matrices}}, options);
  results[1].synchronize();
  return {results[0], results[1], results[2]};
}

Tensor svdvals(const Tensor& a, const OpOptions& options) {
  static const Op op = Op::find("svdvals");
  Tensor values = op({a}, {}, options)[0];
  values.synchronize();
  return values;
}

}  // namespace metalloid::ops
