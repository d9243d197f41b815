#include "ops/reduce/passes.h"

#include <algorithm>
#include <numeric>

namespace metalloid::ops::reduce {
namespace {

constexpr std::int64_t kTileBytes = 16384;
constexpr std::int64_t kMaxSlabLength = 256;

// As in kernels/reduce/columns.metal.
struct ColumnsArgument {
  Divisor strips = {};
  std::int64_t fold = 1;
  Divisor width;
  std::int64_t rest = 0;
};

// As in kernels/reduce/tile.h.
struct SlabsArgument {
  std::int64_t count = 0;
  Divisor inner;
};

/// What the three kernels' launches differ in.
struct Arrangement {
  BuiltinLaunch launch;
  PassArgument argument;
  /// The length of the axis afterwards.
  std::int64_t left = 1;
};

std::int64_t element_bytes(const Pass& pass) {
  return pass.is_first ? bytes_of(pass.input.dtype()) : pass.reducer.state_bytes();
}

/// The steps of the axis in one span, for `threads` in all that take `batch` of them at once. A GPU's axis is cut so as
/// to give about `wanted` threads.
std::int64_t choose_span(const Chooser& choose, const Pass& pass, std::int64_t length, std::int64_t batch,
                         std::int64_t threads, std::int64_t wanted) {
  if (pass.span != 0) return pass.span;
  const OpProblem& problem = choose.planner.problem();
  const std::int64_t needed = ceil_div(length, batch);
  const bool has_enough = threads >= std::min(wanted * 2 / 5, busy_threads(problem) / 2);
  std::int64_t steps = kMaxSteps;
  // A second pass costs about as much as a few steps.
  if (on_gpu(problem) && needed > 4 && (needed > kMaxSteps || !has_enough)) {
    const std::int64_t even = ceil_div(needed, std::max<std::int64_t>(wanted / threads, 1));
    steps = even <= kMaxSteps ? even : kMaxSteps / 4;
  }
  steps = choose("steps", steps, {1, 2, 4, 8, 16, kMaxSteps});
  return ceil_div(needed, ceil_div(needed, steps)) * batch;
}

Arrangement arrange_rows(const Chooser& choose, const Pass& pass) {
  const OpProblem& problem = choose.planner.problem();
  const Walk& walk = pass.walk;
  const std::int64_t bytes = element_bytes(pass);
  const std::int64_t reach = pass.span != 0 ? std::min(pass.span, walk.length) : walk.length;
  const std::int64_t offsets = walk.length | pass.span | (walk.outer > 1 ? walk.outer_stride : 0);

  // Peeling pays only if the ends are a small part of a row.
  std::int64_t width = widest_pack(problem, bytes, pass.input.alignment());
  if (reach < 32 * width) width = std::gcd(width, offsets);
  const bool peels = offsets % width != 0;
  const std::int64_t packs = (reach / width) - (peels ? 1 : 0);

  const std::int64_t threads = choose.power_of_two("threadgroup", 256, 32, 1024);
  const std::int64_t most = std::min(threads, floor_power_of_two(packs));
  const std::int64_t deepest = width * bytes >= 8 && on_gpu(problem) ? 4 : 8;
  std::int64_t lanes = 32;
  if (on_gpu(problem)) {
    const bool is_small = walk.outer * packs < 2 * deepest * busy_threads(problem);
    lanes = floor_power_of_two(
        packs / (is_small || packs < 64 * deepest || pass.reducer.fold != Fold::moments ? deepest : 2 * deepest));
    if (width * bytes * lanes < 32) lanes *= 2;
  }
  lanes = choose.power_of_two("lanes", std::min(lanes, most), std::min<std::int64_t>(4, most), most);
  const std::int64_t unroll =
      on_cpu(problem) ? deepest : std::min(deepest, ceil_power_of_two(ceil_div(reach, lanes * width)));

  const std::int64_t span = choose_span(choose, pass, walk.length, std::max<std::int64_t>(lanes * unroll * width, 2),
                                        walk.outer * lanes, 2 * busy_threads(problem));
  const std::int64_t splits = ceil_div(walk.length, span);
  return {{.file = "reduce/rows.metal",
           .kernel = "reduce_rows",
           .macros = {{"LANES", lanes}, {"WIDTH", width}, {"UNROLL", unroll}, {"PEEL", peels}},
           .groups = ceil_div(walk.outer * splits, threads / lanes),
           .threadgroup = threadgroup_of(threads)},
          {walk, span, splits},
          splits};
}

/// How many rows to read as one, so that a row is whole packs, or whole SIMD groups on the CPU.
std::int64_t choose_fold(const OpProblem& problem, const Pass& pass, std::int64_t width) {
  const Walk& walk = pass.walk;
  if (pass.span != 0 || walk.step != walk.inner || (on_cpu(problem) && walk.inner >= 32)) return 1;
  const std::int64_t unit = on_cpu(problem) ? 32 : width;
  const std::int64_t fold = unit / std::gcd(unit, walk.inner);
  return walk.length >= (on_cpu(problem) ? 8 : 64) * fold ? fold : 1;
}

Arrangement arrange_columns(const Chooser& choose, const Pass& pass) {
  const OpProblem& problem = choose.planner.problem();
  Walk walk = pass.walk;
  const std::int64_t bytes = element_bytes(pass);

  // A thread's states must fit its share of threadgroup memory.
  const std::int64_t most_states = std::min<std::int64_t>(8, 128 / pass.reducer.state_bytes());
  std::int64_t width = std::min(most_states, widest_pack(problem, bytes, pass.input.alignment()));
  if (walk.outer > 1) width = std::gcd(width, walk.outer_stride);
  const std::int64_t fold = choose_fold(problem, pass, width);
  ColumnsArgument columns{.fold = fold, .width = walk.inner, .rest = walk.length % fold * walk.inner};
  walk.length /= fold;
  walk.inner *= fold;
  walk.step *= fold;
  width = std::gcd(width, walk.inner | walk.step);
  const std::int64_t packs = walk.inner / width;
  const std::int64_t reach = pass.span != 0 ? std::min(pass.span, walk.length) : walk.length;

  const std::int64_t threads = choose.power_of_two("threadgroup", on_cpu(problem) ? 32 : 256, 32, 256);
  std::int64_t across =
      std::min<std::int64_t>(32, on_cpu(problem) ? floor_power_of_two(packs) : ceil_power_of_two(packs));
  std::int64_t lanes = 1;
  // The CPU streams through long pieces of each row.
  std::int64_t run = across == 32 ? 32 : 1;
  if (on_gpu(problem)) {
    const auto is_wasteful = [&] { return round_up(packs, across) * 4 > packs * 5; };
    const auto is_too_few = [&] {
      return walk.outer * packs < 4 * across * compute_units(problem) && reach * across >= 4 * threads;
    };
    while (across * width * bytes > 128 && (is_wasteful() || is_too_few())) across /= 2;
    if (packs >= 32) across = choose("across", across, {8, 16, 32});
    const bool is_narrow = across * width * bytes < 128;
    const bool is_small = walk.outer * packs < busy_threads(problem);
    lanes = std::min(threads / across, floor_power_of_two(reach / (is_narrow || is_small ? 4 : 16)));
    // Lanes beyond those that fill the device and a line of the cache only add to the combining.
    const auto is_spare = [&] {
      return walk.outer * packs * lanes > busy_threads(problem) && across * width * bytes * lanes > 64 &&
             reach <= 16 * lanes;
    };
    while (lanes > 1 && is_spare()) lanes /= 2;
    run = packs >= 16 * across && !is_small ? std::clamp<std::int64_t>(8 / (width * bytes), 1, 4) : 1;
  }
  const std::int64_t strips = ceil_div(packs, across * run);
  columns.strips = strips;
  const std::int64_t unroll = on_gpu(problem) && run * width * bytes < 8 ? 8 : 4;

  const std::int64_t teams = walk.outer * strips;
  // A thread ends by combining all its states with others', so one wave of long spans is best.
  const std::int64_t wanted = busy_threads(problem) / (pass.reducer.state_bytes() > 4 ? 4 : 2);
  const std::int64_t span = choose_span(choose, pass, walk.length, lanes * unroll, teams * across * lanes, wanted);
  const std::int64_t splits = ceil_div(walk.length, span);
  return {{.file = "reduce/columns.metal",
           .kernel = "reduce_columns",
           .macros = {{"ACROSS", across}, {"LANES", lanes}, {"WIDTH", width}, {"PACKS", run}, {"UNROLL", unroll}},
           .arguments = {Bytes::of(columns)},
           .groups = ceil_div(teams * splits, threads / (across * lanes)),
           .threadgroup = threadgroup_of(threads)},
          {walk, span, splits},
          splits * fold};
}

Arrangement arrange_slabs(const Chooser& choose, const Pass& pass) {
  const std::int64_t bytes = element_bytes(pass);
  const std::int64_t width = widest_pack(choose.planner.problem(), bytes, pass.input.alignment());
  return {tile_slabs(choose, "reduce/slabs.metal", "reduce_slabs", pass.walk, bytes, width),
          {pass.walk, pass.walk.length, 1}};
}

}  // namespace

std::int64_t Reducer::state_bytes() const {
  if (tracks_index()) return 2 * std::max(bytes_of(value), bytes_of(position));
  return (fold == Fold::moments ? 4 : 1) * bytes_of(value);
}

DType sum_type(DType dtype) {
  if (!is_floating(dtype)) return DType::uint64;
  return dtype == DType::float64 ? dtype : DType::float32;
}

Walk Walk::dense(std::int64_t outer, std::int64_t length, std::int64_t inner) {
  return {outer, length, inner, length * inner, inner};
}

bool Walk::is_dense() const { return (length == 1 || step == inner) && (outer == 1 || outer_stride == length * inner); }

std::string name_of(Method method) {
  return method == Method::slabs ? "slabs" : method == Method::rows ? "rows" : "columns";
}

bool supports(Method method, const Walk& walk, std::int64_t bytes) {
  if (method == Method::columns) return true;
  if (method == Method::rows) return walk.inner == 1 && walk.step == 1;
  // Any tile holds a pack's worth of slabs.
  const std::int64_t most = std::min(kTileBytes / 16, kTileBytes / bytes);
  return walk.is_dense() && walk.length <= kMaxSlabLength && walk.length * walk.inner <= most;
}

bool suits(Method method, const OpProblem& problem, const Walk& walk, std::int64_t bytes) {
  if (method == Method::columns) return true;
  if (method == Method::rows) return on_gpu(problem) || walk.length >= 32;
  if (walk.outer == 1) return false;
  if (on_cpu(problem))
    return walk.inner == 1 ? walk.length < 32 : walk.inner < 32 && walk.length * std::gcd(walk.inner, 32) < 256;
  // The others do well where they can read whole packs.
  const std::int64_t run = (walk.inner == 1 ? walk.length : walk.inner) * bytes;
  return run % 16 != 0 && run < (run % 8 == 0 ? 128 : 512);
}

Method method_by_rule(const OpProblem& problem, const Walk& walk, std::int64_t bytes) {
  return *std::ranges::find_if(
      kMethods, [&](Method method) { return supports(method, walk, bytes) && suits(method, problem, walk, bytes); });
}

std::int64_t Chooser::operator()(std::string_view name, std::int64_t suggested,
                                 std::vector<std::int64_t> choices) const {
  return is_main ? planner.setting(name, suggested, std::move(choices)) : suggested;
}

std::int64_t Chooser::power_of_two(std::string_view name, std::int64_t suggested, std::int64_t least,
                                   std::int64_t most) const {
  std::vector<std::int64_t> choices;
  for (std::int64_t choice = least; choice <= most; choice *= 2) choices.push_back(choice);
  return (*this)(name, suggested, std::move(choices));
}

BuiltinLaunch tile_slabs(const Chooser& choose, std::string_view file, std::string_view kernel, const Walk& walk,
                         std::int64_t bytes, std::int64_t width) {
  const OpProblem& problem = choose.planner.problem();
  const std::int64_t threads =
      choose.power_of_two("threadgroup", on_cpu(problem) ? 32 : 256, on_cpu(problem) ? 32 : 128, 256);
  const std::int64_t elements = kTileBytes / (on_cpu(problem) ? std::max<std::int64_t>(bytes, 4) : bytes);
  std::int64_t count = elements / (walk.length * walk.inner);
  // A small input is still spread over the device.
  if (on_gpu(problem)) count = std::min(count, std::max(ceil_div(walk.outer, 4 * compute_units(problem)), width));
  count -= count % (count >= 32 ? 32 : width);
  // A large input repays a kernel for its slabs' sizes, in which every distance is a constant.
  const bool is_large = walk.outer * walk.length * walk.inner >= (1 << 20);
  return {.file = file,
          .kernel = kernel,
          .macros = {{"WIDTH", width},
                     {"TILE", elements},
                     {"LENGTH", is_large ? walk.length : 0},
                     {"INNER", is_large ? walk.inner : 0}},
          .arguments = {Bytes::of(SlabsArgument{count, walk.inner})},
          .groups = ceil_div(walk.outer, count),
          .threadgroup = threadgroup_of(threads)};
}

std::int64_t widest_pack(const OpProblem& problem, std::int64_t bytes, std::size_t alignment) {
  return on_cpu(problem) ? 1 : std::max<std::int64_t>(static_cast<std::int64_t>(alignment) / bytes, 1);
}

std::int64_t busy_threads(const OpProblem& problem) { return compute_units(problem) * (on_cpu(problem) ? 128 : 2048); }

std::optional<States> run_pass(const Chooser& choose, Method method, const Pass& pass) {
  const auto arrange = method == Method::slabs  ? arrange_slabs
                       : method == Method::rows ? arrange_rows
                                                : arrange_columns;
  auto [kernel, argument, left] = arrange(choose, pass);
  const Reducer& reducer = pass.reducer;
  const bool is_last = left == 1 && !pass.outputs.empty();

  std::optional<States> states;
  std::vector<std::variant<Operand, Bytes>> arguments = {pass.input};
  if (is_last) {
    arguments.insert(arguments.end(), pass.outputs.begin(), pass.outputs.end());
  } else {
    states = {choose.planner.scratch({pass.walk.outer, left, pass.walk.inner, reducer.state_bytes()}, DType::uint8),
              left};
    arguments.emplace_back(states->bytes);
  }
  const Scalar parameter = Scalar(reducer.parameter).astype(reducer.value);
  arguments.emplace_back(Bytes{{parameter.bytes().begin(), parameter.bytes().end()}});
  arguments.emplace_back(Bytes::of(argument));
  kernel.arguments.insert(kernel.arguments.begin(), arguments.begin(), arguments.end());

  // What a pass does not use is left at one value, so that ops share their kernels.
  kernel.macros.insert({{"T", pass.is_first ? pass.input.dtype() : reducer.value},
                        {"OUT", is_last ? pass.outputs[0].dtype() : reducer.value},
                        {"VALUE", reducer.value},
                        {"POSITION", reducer.position},
                        {"MAP", static_cast<int>(pass.is_first ? reducer.map : Map::none)},
                        {"FOLD", static_cast<int>(reducer.fold)},
                        {"FINISH", static_cast<int>(is_last ? reducer.finish : Finish::none)},
                        {"FIRST", pass.is_first},
                        {"LAST", is_last}});
  launch(choose.planner, std::move(kernel));
  return states;
}

}  // namespace metalloid::ops::reduce
