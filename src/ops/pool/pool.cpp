// Max and average pooling: sliding, adaptive and global.
#include "ops/builtin_ops.h"
#include "ops/norm/channels_last.h"
#include "ops/pool/window.h"
#include "ops/support/checks.h"

#include <algorithm>
#include <numeric>

namespace metalloid::ops {
namespace {

/// Windows up to this size are unrolled, so that their loads are in flight together.
constexpr std::int64_t kMostUnrolledRow = 7;
constexpr std::int64_t kMostUnrolledWindow = 27;
/// As in kernels/pool/pool.metal.
constexpr std::int64_t kBlock = 1024;

/// Which op of the family it is.
struct Pool {
  bool is_max;
  std::size_t axes;

  Window window(const OpProblem& problem) const { return window_of(problem, problem.input(0), axes); }
  std::size_t channel_axis(const OpProblem& problem) const { return problem.input(0).shape.size() - axes - 1; }
  bool channels_last(const OpProblem& problem) const {
    return is_channels_last(problem.input(0), channel_axis(problem));
  }
};

bool has_indices(const OpProblem& problem) { return problem.has("return_indices") && problem.flag("return_indices"); }

void check_type(const OpProblem& problem, bool is_max) {
  const DType dtype = problem.input(0).dtype;
  if (!is_max) require_float32_or_less(problem, "input", dtype);
  if (!is_integer(dtype) && (!is_floating(dtype) || dtype == DType::float64)) {
    refuse(problem, "expected float32, float16, bfloat16 or integers for input, but got {}", to_string(dtype));
  }
}

std::vector<Layout> infer_pool(const OpProblem& problem, Pool pool) {
  check_type(problem, pool.is_max);
  const Window window = pool.window(problem);
  Shape shape = problem.input(0).shape;
  std::copy_n(window.output.rbegin(), pool.axes, shape.rbegin());
  tensor::checked_size(problem.op, shape, problem.input(0).dtype);
  std::vector<Layout> outputs = {
      dense_layout(shape, problem.input(0).dtype, pool.channels_last(problem), pool.channel_axis(problem))};
  if (has_indices(problem)) outputs.push_back({shape, DType::int64, outputs[0].strides});
  return outputs;
}

/// The sizes that the kernel is compiled for, with 0 for those that it loops over.
Window::Extents unrolled_taps(const Window& window) {
  Window::Extents taps = window.kernel;
  std::int64_t unrolled = 1;
  for (std::size_t axis = taps.size(); axis-- > 0;) {
    const bool is_small = taps[axis] <= kMostUnrolledRow && unrolled * taps[axis] <= kMostUnrolledWindow;
    if (!is_small) taps[axis] = 0;
    unrolled = is_small ? unrolled * taps[axis] : kMostUnrolledWindow;
  }
  return taps;
}

/// The outputs that a thread of `pool_runs` can take, given the most elements of a pack. It is 0 if the kernel cannot.
std::int64_t run_length(const Window& window, std::int64_t pack) {
  const std::int64_t stride = window.stride[2];
  if (window.is_adaptive || window.dilation[2] != 1 || unrolled_taps(window)[2] == 0) return 0;
  if (stride != 1 && stride != 2 && stride != 4) return 0;
  for (std::int64_t run = pack / stride; run >= 1; run /= 2) {
    const bool is_whole = window.input[2] % (run * stride) == 0 && window.output[2] % run == 0;
    if (is_whole && window.output[2] * stride <= window.input[2]) return run;
  }
  return 0;
}

std::int64_t aligned_width(const Operand& operand) {
  return std::min<std::int64_t>(static_cast<std::int64_t>(operand.alignment() / size_of(operand.dtype())), 8);
}

/// Setting "team": the lanes that share each of `windows`. Wide ones are shared if they are few, or lie far apart.
std::int64_t team_setting(Planner& planner, const Window& window, std::int64_t windows, bool channels_last) {
  const OpProblem& problem = planner.problem();
  if (on_cpu(problem) || unrolled_taps(window)[2] != 0 || !is_floating(problem.input(0).dtype)) return 1;
  const bool suits = windows < compute_units(problem) * 256 || (!channels_last && window.stride[2] >= 32);
  const std::int64_t lanes = taps_of(window, 2) >= 32 ? 32 : 8;
  return planner.setting("team", suits ? lanes : 1, {1, 8, 32});
}

void plan_windows(Planner& planner, Pool pool, bool prefers_runs) {
  const OpProblem& problem = planner.problem();
  const Window window = pool.window(problem);
  const bool channels_last = pool.channels_last(problem);
  const std::size_t channel_axis = pool.channel_axis(problem);
  const Operand y = planner.output(0);
  const Operand x = dense_operand(planner, planner.input(0), y.dtype(), channels_last, channel_axis);
  const std::int64_t inner = channels_last ? x.shape()[channel_axis] : 1;
  const std::int64_t length = channels_last ? inner : window.output[2];
  const std::int64_t pack = std::min(aligned_width(x), aligned_width(y));

  // A misaligned view may allow no run at all.
  const std::int64_t run = prefers_runs ? run_length(window, pack) : 0;
  const std::int64_t width = run > 0 ? run : std::gcd(on_gpu(problem) ? pack : 1, inner);
  const bool by_line = on_cpu(problem) && run == 0 && length >= 12;
  const bool knows_stride = run > 0 || (by_line && !channels_last && !window.is_adaptive && window.stride[2] <= 4);
  const bool is_flat = pool.axes < 3;
  const Window::Extents taps = unrolled_taps(window);

  struct Lines {
    std::int64_t count;
    Divisor length;
  };
  const Lines lines{y.size() / length, by_line ? ceil_div(length, kBlock) : length / width};
  const std::int64_t team = team_setting(planner, window, y.size() / width, channels_last);
  // A tap past the end of its row is placed, though it is not read. The bounds keep the product from overflowing.
  constexpr std::int64_t kWide = std::int64_t{1} << 31;
  const std::int64_t farthest = std::min(largest_position(window), kWide);
  const std::uint32_t threads = threadgroup_setting(planner, 256, 32, 512);
  BuiltinLaunch kernel{
      .file = "pool/pool.metal",
      .kernel = run > 0 ? "pool_runs" : "pool_direct",
      .macros = {{"T", y.dtype()},
                 {"IS_MAX", pool.is_max},
                 {"HAS_INDICES", has_indices(problem)},
                 {"ADAPTIVE", window.is_adaptive},
                 {"TAPS_D", taps[0]},
                 {"TAPS_H", taps[1]},
                 {"TAPS_W", taps[2]},
                 {"WIDTH", width},
                 {"CHANNELS_LAST", channels_last},
                 {"IS_FLAT", is_flat},
                 {"STRIDE_W", knows_stride ? window.stride[2] : 0},
                 {"PADDING_W", run > 0 ? window.padding[2] : 0},
                 {"BY_LINE", by_line},
                 {"TEAM", team}},
      .arguments = {x, windows_argument(window, product(x.shape(), 0, channel_axis + 1) / inner, inner),
                    Bytes::of(lines), y},
      .groups = ceil_div(lines.count * lines.length.value, by_line ? threads / 32 : threads / team),
      .threadgroup = {threads},
      .largest_index = farthest * std::min(inner, kWide)};
  if (has_indices(problem)) kernel.arguments.emplace_back(planner.output(1));
  launch(planner, std::move(kernel));
}

void plan_reduction(Planner& planner, bool is_max, std::size_t axes) {
  const Operand x = planner.input(0);
  std::vector<std::int64_t> dims(axes);
  std::iota(dims.begin(), dims.end(), static_cast<std::int64_t>(x.shape().size() - axes));
  planner.call(is_max ? "amax" : "mean", {x}, {{"dim", dims}, {"keepdim", true}}, {planner.output(0)});
}

std::vector<OpVariant> pool_variants(Pool pool) {
  const auto is_whole_image = [pool](const OpProblem& problem) {
    const Window window = pool.window(problem);
    return !has_indices(problem) && window.divisor == 0 && window.kernel == window.input &&
           window.output == Window{}.output && window.padding == Window{}.padding &&
           window.dilation == Window{}.dilation;
  };
  const auto longest_run = [pool](const OpProblem& problem) {
    const auto pack = static_cast<std::int64_t>(16 / size_of(problem.input(0).dtype));
    return pool.channels_last(problem) ? 0 : run_length(pool.window(problem), std::min<std::int64_t>(pack, 8));
  };
  return {{"reduce", [pool](Planner& planner) { plan_reduction(planner, pool.is_max, pool.axes); }, is_whole_image},
          {"runs", [pool](Planner& planner) { plan_windows(planner, pool, true); },
           [longest_run](const OpProblem& problem) { return longest_run(problem) > 0; }, on_gpu},
          {"direct", [pool](Planner& planner) { plan_windows(planner, pool, false); }}};
}

OpDefinition pool_op(Pool pool, bool is_adaptive) {
  OpDefinition op{
      .name = fmt::format("{}{}_pool{}d", is_adaptive ? "adaptive_" : "", pool.is_max ? "max" : "avg", pool.axes),
      .inputs = {{"input"}},
      .attributes = {},
      .infer =
          [pool, is_adaptive](const OpProblem& problem) {
            if (is_adaptive) problem.integers("output_size");
            return infer_pool(problem, pool);
          },
      .variants = pool_variants(pool)};
  if (pool.is_max) op.attributes.emplace("return_indices", false);
  if (is_adaptive) {
    op.attributes.emplace("output_size", std::nullopt);
    return op;
  }
  op.attributes.insert(
      {{"kernel_size", std::nullopt}, {"stride", std::nullopt}, {"padding", std::int64_t{0}}, {"ceil_mode", false}});
  if (pool.is_max) {
    op.attributes.emplace("dilation", std::int64_t{1});
  } else {
    op.attributes.insert({{"count_include_pad", true}, {"divisor_override", std::nullopt}});
  }
  return op;
}

OpDefinition global_pool_op(std::string name, bool is_max) {
  const auto infer = [is_max](const OpProblem& problem) -> std::vector<Layout> {
    const Layout& input = problem.input(0);
    check_type(problem, is_max);
    require_rank(problem, "input", input, 3, tensor::kMaxRank);
    if (product(input.shape, 2) == 0) {
      refuse(problem, "expected the pooled axes of input not to be empty, but got the shape {}",
             tuple_text(input.shape));
    }
    Shape shape = input.shape;
    std::fill(shape.begin() + 2, shape.end(), 1);
    return {{shape, input.dtype}};
  };
  const auto plan = [is_max](Planner& planner) {
    plan_reduction(planner, is_max, planner.problem().input(0).shape.size() - 2);
  };
  return {
      .name = std::move(name), .inputs = {{"input"}}, .attributes = {}, .infer = infer, .variants = {{"reduce", plan}}};
}

}  // namespace

void add_pool_ops(Definitions& ops) {
  for (const bool is_max : {true, false}) {
    for (const std::size_t axes : {1U, 2U, 3U}) {
      ops.push_back(pool_op({is_max, axes}, false));
      ops.push_back(pool_op({is_max, axes}, true));
    }
    ops.push_back(global_pool_op(is_max ? "global_max_pool" : "global_avg_pool", is_max));
  }
}

}  // namespace metalloid::ops
