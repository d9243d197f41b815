// sort and topk. Both work on dense rows, so another axis is moved to the end and back.
#include "ops/builtin_ops.h"
#include "ops/reduce/passes.h"
#include "ops/support/moved_axis.h"

#include <algorithm>
#include <bit>

namespace metalloid::ops {
namespace reduce {
namespace {

constexpr std::int64_t kThreadgroupBytes = 32768;
constexpr std::int64_t kDigits = 256;
constexpr std::int64_t kMaxSelectThreads = 512;
constexpr std::int64_t kMaxSelectItems = 32;
// A round of selection must leave at most a quarter of a tile.
constexpr std::int64_t kMaxSelected = kMaxSelectThreads * kMaxSelectItems / 4;

/// As in kernels/reduce/keys.h.
struct Order {
  std::uint64_t flip = 0;
  std::uint64_t infinity = 0;
  std::int64_t rows = 0;
  std::int64_t length = 0;
  std::int64_t kept = 0;
  Divisor tiles;
};

/// Of the shape [rows, length].
struct Rows {
  Operand values;
  /// Where each came from, if they have been moved.
  std::optional<Operand> indices = {};

  std::int64_t count() const { return values.shape()[0]; }
  std::int64_t length() const { return values.shape()[1]; }
};

struct Request {
  std::size_t axis = 0;
  std::int64_t length = 1;
  std::int64_t kept = 1;
  bool is_descending = false;

  explicit Request(const OpProblem& problem) {
    const Shape& shape = problem.input(0).shape;
    const bool is_topk = problem.op == "topk";
    axis = axis_of(problem, problem.integer("dim"), shape.size());
    length = product(shape, axis, axis + 1);
    kept = is_topk ? problem.integer("k") : length;
    is_descending = problem.flag(is_topk ? "largest" : "descending");
    if (kept < 0 || kept > length) refuse(problem, "expected k from 0 to {}, but got {}", length, kept);
  }
};

std::uint64_t infinity_bits(DType dtype) {
  if (dtype == DType::float16) return 0x7C00;
  if (dtype == DType::bfloat16) return 0x7F80;
  return dtype == DType::float32 ? 0x7F80'0000 : 0x7FF0'0000'0000'0000;
}

DType bits_type(DType dtype) {
  constexpr std::array kTypes = {DType::uint8, DType::uint16, DType::uint32, DType::uint64};
  return kTypes.at(static_cast<std::size_t>(std::countr_zero(size_of(dtype))));
}

/// The most that one threadgroup can sort.
std::int64_t bitonic_limit(DType dtype) { return kThreadgroupBytes / std::max<std::int64_t>(4, 2 * bytes_of(dtype)); }

bool suits_bitonic(const OpProblem& problem, std::int64_t length) {
  return length <= (on_cpu(problem) ? 256 : bitonic_limit(problem.input(0).dtype));
}

class Sorter {
 public:
  explicit Sorter(Planner& planner)
      : planner_(planner), request_(planner.problem()), dtype_(planner.problem().input(0).dtype) {}

  const Request& request() const { return request_; }

  void bitonic(const Rows& from, const Rows& to, bool is_main) const {
    const std::int64_t size = ceil_power_of_two(from.length());
    // Few rows are spread over more threads. Long ones need no more than 512.
    const bool is_few = from.count() * size < 4 * busy_threads(problem());
    const std::int64_t deepest = on_cpu(problem()) || is_few ? 4 : bytes_of(dtype_) == 8 ? 8 : 16;
    const std::int64_t items = std::max(std::min(size, deepest), size / 512);
    const std::int64_t lanes = size / items;
    const std::int64_t least = std::max<std::int64_t>(lanes, 32);
    const std::int64_t threads = Chooser{planner_, is_main}.power_of_two(
        "threadgroup", on_cpu(problem()) ? least : std::max<std::int64_t>(lanes, 128), least,
        std::max<std::int64_t>(lanes, 256));
    BuiltinLaunch kernel = between(from, to, to.length(), items);
    kernel.file = "reduce/bitonic.metal";
    kernel.kernel = "bitonic";
    kernel.macros.emplace("LANES", lanes);
    start(std::move(kernel), ceil_div(from.count(), threads / lanes), threads);
  }

  void radix(Rows from, const Rows& to, bool is_main) const {
    const std::int64_t length = from.length();
    const DType count_type = position_type(request_.length);
    const std::int64_t threads =
        Chooser{planner_, is_main}.power_of_two("threadgroup", on_cpu(problem()) ? 32 : 256, 32, 256);
    const bool is_few = from.count() * length < 2 * busy_threads(problem());
    std::int64_t items = bytes_of(dtype_) == 8 || count_type == DType::int64 || is_few ? 8 : 16;
    if (on_cpu(problem())) items = (length <= 1024 ? 512 : 2048) / threads;
    const std::int64_t tiles = ceil_div(length, threads * items);
    const Operand counts = planner_.scratch({from.count(), kDigits * tiles}, count_type);
    const Operand ends = planner_.scratch(counts.shape(), count_type);

    // The passes write these in turn, and the last the result.
    const std::int64_t passes = bytes_of(dtype_);
    std::vector<Rows> spares;
    while (std::ssize(spares) < std::min<std::int64_t>(passes - 1, 2)) spares.push_back(scratch(from.count(), length));
    const Rows result = to.length() == length ? to : scratch(from.count(), length);

    for (std::int64_t pass = 0; pass < passes; ++pass) {
      const Rows& next = pass == passes - 1 ? result : spares[static_cast<std::size_t>(pass % 2)];
      const Bytes shift = Bytes::of(static_cast<std::int32_t>(8 * pass));
      BuiltinLaunch move = between(from, next, tiles, items);
      move.file = "reduce/radix.metal";
      move.kernel = "move_by_digit";
      move.macros.emplace("COUNT", count_type);

      BuiltinLaunch count{move.file, "count_digits", move.macros, {from.values, counts, move.arguments.back(), shift}};
      count.macros.erase("SOURCES");
      count.macros.insert_or_assign("POSITION", count_type);
      start(std::move(count), from.count() * tiles, threads);
      planner_.call("cumsum", {counts}, {{"dim", std::int64_t{1}}, {"dtype", count_type}}, {ends});
      move.arguments.insert(move.arguments.end(), {ends, shift});
      start(std::move(move), from.count() * tiles, threads);
      from = next;
    }

    if (to.length() == length) return;
    planner_.copy(to.values, result.values.view(to.values.shape(), {length, 1}));
    planner_.copy(*to.indices, result.indices->view(to.values.shape(), {length, 1}));
  }

  /// Leaves only what can be among the first `kept` of its row.
  Rows select(const Rows& from, bool is_main) const {
    const std::int64_t length = from.length();
    const std::int64_t k = request_.kept;
    const std::int64_t items =
        length <= 256 || (on_gpu(problem()) && length <= 2048 && from.count() < 512) ? 8 : kMaxSelectItems;
    const auto threads_for = [&](std::int64_t elements) {
      return std::max<std::int64_t>(ceil_power_of_two(ceil_div(elements, items)), 32);
    };
    const std::int64_t least = threads_for(std::min(4 * k, length));
    const std::int64_t suggested = threads_for(std::min<std::int64_t>(length, 8192));
    const std::int64_t threads = Chooser{planner_, is_main}.power_of_two(
        "threadgroup", std::clamp(suggested, least, kMaxSelectThreads), least, kMaxSelectThreads);

    const std::int64_t tiles = ceil_div(length, threads * items);
    Rows to = scratch(from.count(), ((tiles - 1) * k) + std::min(k, length - ((tiles - 1) * threads * items)));
    BuiltinLaunch kernel = between(from, to, tiles, items);
    kernel.file = "reduce/select.metal";
    kernel.kernel = "select_first";
    kernel.macros.emplace("CHOSEN", std::min(threads * items, kMaxSelected));
    kernel.arguments.emplace_back(Bytes::of(static_cast<std::int32_t>(k)));
    start(std::move(kernel), from.count() * tiles, threads);
    return to;
  }

 private:
  const OpProblem& problem() const { return planner_.problem(); }

  Rows scratch(std::int64_t rows, std::int64_t length) const {
    return {planner_.scratch({rows, length}, dtype_), planner_.scratch({rows, length}, position_type(request_.length))};
  }

  /// The macros and the first arguments of a kernel that takes SORT_BUFFERS.
  BuiltinLaunch between(const Rows& from, const Rows& to, std::int64_t tiles, std::int64_t items) const {
    const std::uint64_t sign = std::uint64_t{1} << ((8 * size_of(dtype_)) - 1);
    const std::uint64_t flip =
        (request_.is_descending ? sign | (sign - 1) : 0) ^ (is_signed_integer(dtype_) ? sign : 0);
    const Operand& indices = *to.indices;
    BuiltinLaunch kernel{.macros = {{"BITS", bits_type(dtype_)},
                                    {"FLOATING", is_floating(dtype_)},
                                    {"POSITION", indices.dtype()},
                                    {"ITEMS", items}},
                         .arguments = {from.values}};
    if (from.indices) {
      kernel.macros.emplace("SOURCES", from.indices->dtype());
      kernel.arguments.emplace_back(*from.indices);
    }
    const Order order{flip, infinity_bits(dtype_), from.count(), from.length(), to.length(), tiles};
    kernel.arguments.insert(kernel.arguments.end(), {to.values, indices, Bytes::of(order)});
    return kernel;
  }

  void start(BuiltinLaunch kernel, std::int64_t groups, std::int64_t threads) const {
    kernel.groups = groups;
    kernel.threadgroup = threadgroup_of(threads);
    launch(planner_, std::move(kernel));
  }

  Planner& planner_;
  Request request_;
  DType dtype_;
};

using SortRows = void (*)(const Sorter& sorter, const OpProblem& problem, const Rows& from, const Rows& to);

std::function<void(Planner&)> on_rows(SortRows sort_rows) {
  return [=](Planner& planner) {
    const Sorter sorter(planner);
    const Request& request = sorter.request();
    const Operand input = planner.contiguous(with_axis_last(planner.input(0), request.axis));
    const std::int64_t rows = input.size() / request.length;
    std::vector<Operand> outputs;
    std::vector<Operand> results;
    for (const std::size_t i : {0U, 1U}) {
      const Operand& output = outputs.emplace_back(with_axis_last(planner.output(i), request.axis));
      results.push_back((output.is_contiguous() ? output : planner.scratch(output.shape(), output.dtype()))
                            .view({rows, request.kept}));
    }
    sort_rows(sorter, planner.problem(), {input.view({rows, request.length})}, {results[0], results[1]});
    for (const std::size_t i : {0U, 1U}) {
      if (!outputs[i].is_contiguous()) planner.copy(outputs[i], results[i].view(outputs[i].shape()));
    }
  };
}

void by_bitonic(const Sorter& sorter, const OpProblem& /*problem*/, const Rows& from, const Rows& to) {
  sorter.bitonic(from, to, true);
}

void by_radix(const Sorter& sorter, const OpProblem& /*problem*/, const Rows& from, const Rows& to) {
  sorter.radix(from, to, true);
}

bool is_worth_selecting(std::int64_t length, std::int64_t k) { return length > 128 && length > 2 * k; }

void by_selection(const Sorter& sorter, const OpProblem& problem, const Rows& from, const Rows& to) {
  Rows left = sorter.select(from, true);
  while (is_worth_selecting(left.length(), to.length())) left = sorter.select(left, false);
  if (suits_bitonic(problem, left.length())) {
    sorter.bitonic(left, to, false);
  } else {
    sorter.radix(left, to, false);
  }
}

std::vector<Layout> infer(const OpProblem& problem) {
  const Layout& input = problem.input(0);
  require_real(problem, "input", input.dtype);
  const Request request(problem);
  // The results are sorted either way.
  if (problem.has("sorted")) problem.flag("sorted");
  Shape shape = input.shape;
  if (!shape.empty()) shape[request.axis] = request.kept;
  if (shape.empty() && request.kept == 0)
    refuse(problem, "expected k to be 1 for an input with no dimensions, but got 0");
  return {{shape, input.dtype}, {shape, DType::int64}};
}

}  // namespace
}  // namespace reduce

void add_sort_ops(Definitions& ops) {
  using reduce::Request;
  const OpVariant bitonic{
      "bitonic", reduce::on_rows(reduce::by_bitonic),
      [](const OpProblem& problem) { return Request(problem).length <= reduce::bitonic_limit(problem.input(0).dtype); },
      [](const OpProblem& problem) { return reduce::suits_bitonic(problem, Request(problem).length); }};
  const OpVariant radix{"radix", reduce::on_rows(reduce::by_radix)};
  const OpVariant select{"select", reduce::on_rows(reduce::by_selection),
                         [](const OpProblem& problem) { return Request(problem).kept <= reduce::kMaxSelected; },
                         [](const OpProblem& problem) {
                           const Request request(problem);
                           return reduce::is_worth_selecting(request.length, request.kept);
                         }};
  const Attribute last_axis = std::int64_t{-1};
  ops.push_back({"sort", {{"input"}}, {{"dim", last_axis}, {"descending", false}}, reduce::infer, {bitonic, radix}});
  ops.push_back({"topk",
                 {{"input"}},
                 {{"k", std::nullopt}, {"dim", last_axis}, {"largest", true}, {"sorted", true}},
                 reduce::infer,
                 {select, bitonic, radix}});
}

}  // namespace metalloid::ops
