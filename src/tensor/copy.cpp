// Brings a copy to its simplest form, and picks the kernel of kernels/tensor/ that suits it.
#include "tensor/copy.h"

#include "core/arithmetic.h"
#include "tensor/builtin_kernels.h"
#include "tensor/layout.h"
#include "tensor/storage.h"

#include <algorithm>
#include <bit>
#include <compare>
#include <map>

namespace metalloid::tensor {
namespace {

// Keeps a launch's indices within 32 bits.
constexpr std::int64_t kMaxElementsPerLaunch = std::int64_t{1} << 30;
constexpr std::uint32_t kGroupThreads = 256;
constexpr std::uint32_t kSimdWidth = 32;
constexpr std::uint32_t kShortRowsInGroup = 32;
constexpr std::size_t kPackBytes = 16;
// As in kernels/tensor/strided.h.
constexpr int kUnknown = 9999;

struct Axis {
  std::int64_t extent;
  std::int64_t from_stride;
  std::int64_t to_stride;
};

/// Elements to copy: where the first is in each buffer, and the axes, outermost first.
struct Region {
  std::int64_t from = 0;
  std::int64_t to = 0;
  std::vector<Axis> axes;

  std::int64_t size() const {
    std::int64_t product = 1;
    for (const Axis& axis : axes) product *= axis.extent;
    return product;
  }

  /// Keeps the first `extent` positions of an axis, and returns the rest.
  Region split(std::size_t axis, std::int64_t extent) {
    Region rest = *this;
    rest.from += extent * axes[axis].from_stride;
    rest.to += extent * axes[axis].to_stride;
    rest.axes[axis].extent -= extent;
    axes[axis].extent = extent;
    return rest;
  }
};

/// The fewest axes that walk the destination forwards, in the order of its memory.
Region simplify(const Layout& to, const Strides& from_strides, std::int64_t first_from) {
  Region region{.from = first_from, .to = -reach_of(to).lowest, .axes = {}};
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < to.shape.size(); ++i) {
    Axis axis{to.shape[i], from_strides[i], to.strides[i]};
    if (axis.extent == 1 || axis.to_stride == 0) continue;
    if (axis.to_stride < 0) {
      region.from += (axis.extent - 1) * axis.from_stride;
      region.to += (axis.extent - 1) * axis.to_stride;
      axis = {axis.extent, -axis.from_stride, -axis.to_stride};
    }
    axes.push_back(axis);
  }
  std::ranges::sort(axes, std::greater(), &Axis::to_stride);
  for (Axis axis : axes) {
    if (!region.axes.empty() && region.axes.back().from_stride == axis.extent * axis.from_stride &&
        region.axes.back().to_stride == axis.extent * axis.to_stride) {
      axis.extent *= region.axes.back().extent;
      region.axes.pop_back();
    }
    region.axes.push_back(axis);
  }
  if (region.axes.empty()) region.axes.push_back({1, 1, 1});
  return region;
}

/// A kernel and its macros, which its file describes.
struct Choice {
  enum class Kernel : std::uint8_t { copy_rows, fill_rows, copy_short_rows, copy_tiles };

  const detail::DeviceState* device;
  Kernel kernel;
  DType from;
  DType to;
  std::size_t rank = 1;
  std::uint32_t threads = kGroupThreads;
  std::uint32_t width = 1;
  std::uint32_t run = 1;
  std::uint32_t batch = 1;
  std::uint32_t depth = 1;
  std::uint32_t tile = 0;
  bool flat = false;
  bool narrow = false;
  int from_stride = kUnknown;
  int to_stride = kUnknown;
  int from_across = kUnknown;
  int to_across = kUnknown;

  friend auto operator<=>(const Choice&, const Choice&) = default;
};

Pipeline compile(const Device& device, const Choice& choice) {
  static constexpr std::array kTypes = {"Bool", "char",  "uchar", "short",    "ushort", "int",     "uint",
                                        "long", "ulong", "half",  "BFloat16", "float",  "Float64", "Complex64"};
  static constexpr std::array kNames = {"copy_rows", "fill_rows", "copy_short_rows", "copy_tiles"};
  const std::string_view path = choice.tile == 0 ? "tensor/copy.metal" : "tensor/transpose.metal";
  const CompileOptions options{.defines = {{"FROM", kTypes.at(static_cast<std::size_t>(choice.from))},
                                           {"TO", kTypes.at(static_cast<std::size_t>(choice.to))},
                                           {"RANK", std::to_string(choice.rank)},
                                           {"OFFSET", choice.narrow ? "int" : "long"},
                                           {"THREADS", std::to_string(choice.threads)},
                                           {"WIDTH", std::to_string(choice.width)},
                                           {"RUN", std::to_string(choice.run)},
                                           {"BATCH", std::to_string(choice.batch)},
                                           {"DEPTH", std::to_string(choice.depth)},
                                           {"TILE", std::to_string(choice.tile)},
                                           {"FLAT", choice.flat ? "1" : "0"},
                                           {"FROM_STRIDE", std::to_string(choice.from_stride)},
                                           {"TO_STRIDE", std::to_string(choice.to_stride)},
                                           {"FROM_ACROSS", std::to_string(choice.from_across)},
                                           {"TO_ACROSS", std::to_string(choice.to_across)}}};
  return device.compile({builtin_text({&path, 1}), path}, options)
      .pipeline(kNames.at(static_cast<std::size_t>(choice.kernel)));
}

Pipeline pipeline_for(const Device& device, const Choice& choice) {
  struct Table {
    std::mutex mutex;
    std::map<Choice, Pipeline> pipelines;
  };
  static auto* const table = new Table;
  std::unique_lock lock(table->mutex);
  if (const auto found = table->pipelines.find(choice); found != table->pipelines.end()) return found->second;
  lock.unlock();
  const Pipeline pipeline = compile(device, choice);
  lock.lock();
  return table->pipelines.try_emplace(choice, pipeline).first->second;
}

/// As in kernels/tensor/strided.h. A launch takes only the axes that it has.
struct Walk {
  struct Axis {
    std::int64_t from_stride;
    std::int64_t to_stride;
    std::uint32_t extent;
    std::uint32_t steps;
    std::uint32_t multiplier;
    std::uint32_t shift;
  };

  std::int64_t from;
  std::int64_t to;
  std::uint64_t steps;
  std::array<Axis, kMaxRank> axes;
};

/// Where nothing is converted, only the size of an element matters.
DType word_for(DType dtype) {
  constexpr std::array kWords = {DType::uint8, DType::uint16, DType::uint32, DType::uint64};
  return kWords.at(std::countr_zero(size_of(dtype)));
}

/// A stride gets code of its own if it is -1, 0 or 1, or if it joins up rows of `depth` elements.
int known_stride(std::int64_t stride, std::int64_t depth = 1) {
  return std::abs(stride) <= 1 || stride == depth ? static_cast<int>(stride) : kUnknown;
}

/// The grid takes `step` elements of the axis at a time. It divides by Granlund and Montgomery's method.
Walk::Axis walk_along(const Axis& axis, std::uint32_t step) {
  const auto extent = static_cast<std::uint32_t>(axis.extent);
  const std::uint32_t steps = divide_up(extent, step);
  const auto shift = static_cast<std::uint32_t>(std::bit_width(steps - 1));
  const auto multiplier = static_cast<std::uint32_t>(((((std::uint64_t{1} << shift) - steps) << 32) / steps) + 1);
  return {axis.from_stride, axis.to_stride, extent, steps, multiplier, shift};
}

class Copier {
 public:
  /// With no `from`, it writes `value`.
  Copier(const Recipient& recipient, const Elements& to, const Elements* from, Scalar value)
      : recipient_(recipient), device_(recipient.device), to_(to.memory), value_(value) {
    const bool converts = from != nullptr && from->layout.dtype != to.layout.dtype;
    to_type_ = converts ? to.layout.dtype : word_for(to.layout.dtype);
    from_type_ = converts ? from->layout.dtype : to_type_;
    if (from != nullptr) from_ = from->memory;
  }

  void run(Region region) const {
    if (transfer(region)) return;
    if (region.size() > kMaxElementsPerLaunch) {
      const auto longest = std::ranges::max_element(region.axes, {}, &Axis::extent);
      // A power of two keeps the rest as well aligned as the whole.
      const auto part = std::bit_floor(static_cast<std::uint64_t>(longest->extent - 1));
      Region rest = region.split(longest - region.axes.begin(), static_cast<std::int64_t>(part));
      run(std::move(region));
      run(std::move(rest));
    } else if (!from_ || !(run_short_rows(region) || run_tiles(region) || run_thin(region))) {
      run_rows(std::move(region));
    }
  }

 private:
  /// Leaves a dense range to the device's own copy or fill.
  bool transfer(const Region& region) const {
    const Axis& axis = region.axes.back();
    const Stream* stream = recipient_.stream;
    if (stream == nullptr || region.axes.size() != 1 || axis.to_stride != 1 || from_type_ != to_type_) return false;
    const auto part = [&](const Buffer& buffer, std::int64_t first) {
      return buffer.slice(first * size_of(to_type_), axis.extent * size_of(to_type_));
    };
    const std::span<const std::byte> bytes = value_.bytes();
    if (from_ && axis.from_stride == 1) {
      stream->copy(part(to_, region.to), part(*from_, region.from));
    } else if (!from_ && std::ranges::count(bytes, bytes[0]) == std::ssize(bytes)) {
      stream->fill(part(to_, region.to), static_cast<std::uint8_t>(bytes[0]));
    } else {
      return false;
    }
    return true;
  }

  Choice choose(Choice::Kernel kernel, const Region& region) const {
    return {detail::Access::state(device_).get(), kernel, from_type_, to_type_, region.axes.size()};
  }

  std::int64_t widest_pack() const {
    return static_cast<std::int64_t>(kPackBytes / std::max(size_of(from_type_), size_of(to_type_)));
  }

  /// Shorter axes are taken whole by one thread.
  std::int64_t least_tiled_extent() const { return is_cpu() ? kSimdWidth : kSimdWidth / 2; }

  /// kernels/tensor/pieces.h says why the CPU needs this.
  bool run_short_rows(Region& region) const {
    constexpr std::int64_t kLineBytes = 64;
    const Axis row = region.axes.back();
    const auto size = static_cast<std::int64_t>(size_of(to_type_));
    const bool is_short = row.extent % kSimdWidth != 0 && row.extent * size <= 64 * kLineBytes;
    if (!is_cpu() || region.axes.size() == 1 || !is_short) return false;
    if (from_type_ != to_type_ || row.from_stride != 1 || row.to_stride != 1) return false;
    if (row.extent * size < 2 * kLineBytes) block_rows(region);
    Choice choice = choose(Choice::Kernel::copy_short_rows, region);
    choice.width = std::bit_floor(static_cast<std::uint32_t>(std::min(row.extent, kLineBytes / size)));
    choice.threads = kSimdWidth;
    choice.run = kShortRowsInGroup;
    launch(choice, region, static_cast<std::uint32_t>(row.extent), choice.run, 1);
    return true;
  }

  /// Where rows are transposed, takes a few at a time across the source's densest axis, to use up its cache lines.
  void block_rows(Region& region) const {
    constexpr std::int64_t kBlock = kShortRowsInGroup;
    std::vector<Axis>& axes = region.axes;
    const std::size_t inner = axes.size() - 2;
    const auto densest = std::ranges::min_element(axes.begin(), axes.end() - 1, {},
                                                  [](const Axis& axis) { return std::abs(axis.from_stride); });
    if (densest == axes.end() - 2 || axes[inner].extent < 2 * kBlock) return;
    if (axes[inner].extent % kBlock != 0) run(region.split(inner, axes[inner].extent / kBlock * kBlock));
    const Axis blocks{axes[inner].extent / kBlock, axes[inner].from_stride * kBlock, axes[inner].to_stride * kBlock};
    axes[inner].extent = kBlock;
    std::rotate(densest, densest + 1, axes.end() - 2);
    axes.insert(axes.end() - 3, blocks);
  }

  /// Of the axes with `least` to `most` elements, the one along which the source is densest, or else the last.
  static auto densest_axis(std::vector<Axis>& axes, std::int64_t least, std::int64_t most) {
    auto densest = axes.end() - 1;
    for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
      const bool suits = axis->from_stride != 0 && axis->extent >= least && axis->extent <= most;
      if (suits && std::abs(axis->from_stride) < std::abs(densest->from_stride)) densest = axis;
    }
    return densest;
  }

  bool run_tiles(Region& region) const {
    std::vector<Axis>& axes = region.axes;
    const auto densest = densest_axis(axes, least_tiled_extent(), kMaxElementsPerLaunch);
    if (densest == axes.end() - 1 || axes.back().extent < least_tiled_extent()) return false;
    // A GPU's cache turns a small matrix round better than a half-empty tile does.
    if (!is_cpu() && densest->extent * axes.back().extent < std::int64_t{kSimdWidth} * kSimdWidth) return false;
    std::rotate(densest, densest + 1, axes.end() - 1);

    const Axis& rows = axes[axes.size() - 2];
    const Axis& columns = axes.back();
    Choice choice = choose(Choice::Kernel::copy_tiles, region);
    choice.tile = std::min(rows.extent, columns.extent) > kSimdWidth && size_of(to_type_) <= 4 ? 64 : 32;
    choice.from_across = known_stride(rows.from_stride);
    choice.to_stride = known_stride(columns.to_stride);
    if (is_cpu()) {
      choice.threads = kSimdWidth;
    } else {
      const std::int64_t width = widest_pack();
      const bool is_dense = rows.from_stride == 1 && columns.to_stride == 1;
      if (is_dense && (rows.extent | columns.extent) % width == 0 && is_aligned(region, width, rows)) {
        choice.width = static_cast<std::uint32_t>(width);
      }
      const std::uint32_t packs = choice.tile / choice.width;
      choice.threads = std::min(4 * choice.tile, choice.tile * packs / 2);
      choice.batch = choice.tile * std::min(packs, kSimdWidth) / choice.threads;
    }
    launch(choice, region, choice.tile, choice.tile, 1);
    return true;
  }

  /// Gives each thread the whole of a short axis along which one side is dense, and runs the lanes along a long one.
  bool run_thin(Region& region) const {
    std::vector<Axis>& axes = region.axes;
    if (axes.size() == 1) return false;
    const auto before_last = axes.end() - 2;
    if (axes.back().extent >= kSimdWidth) {
      const auto densest = densest_axis(axes, 2, least_tiled_extent() - 1);
      if (densest == axes.end() - 1) return false;
      std::rotate(densest, densest + 1, axes.end() - 1);
    } else if (is_cpu() && before_last->extent >= kSimdWidth) {
      // On a GPU, such stores would leave gaps.
      std::swap(*before_last, axes.back());
    } else {
      return false;
    }

    Choice choice = choose(Choice::Kernel::copy_rows, region);
    choice.depth = static_cast<std::uint32_t>(before_last->extent);
    choice.run = divide_up(8U, choice.depth);
    choice.batch = is_cpu() ? 1 : choice.run;
    choice.from_stride = known_stride(axes.back().from_stride, choice.depth);
    choice.to_stride = known_stride(axes.back().to_stride, choice.depth);
    choice.from_across = known_stride(before_last->from_stride);
    choice.to_across = known_stride(before_last->to_stride);
    launch(choice, region, kSimdWidth * choice.run, choice.depth, choice.threads / kSimdWidth);
    return true;
  }

  void run_rows(Region region) const {
    Axis& row = region.axes.back();
    Choice choice = choose(from_ ? Choice::Kernel::copy_rows : Choice::Kernel::fill_rows, region);
    choice.from_stride = known_stride(row.from_stride);
    choice.to_stride = known_stride(row.to_stride);

    // A GPU needs wide accesses to reach its memory's speed. The CPU's lanes are one wide access already.
    if (!is_cpu() && row.to_stride == 1 && (row.from_stride == 1 || !from_)) {
      std::int64_t width = widest_pack();
      while (width > 1 && !is_aligned(region, width, row)) width /= 2;
      if (choice.rank == 1 && row.extent % width != 0 && row.extent > kGroupThreads * width) {
        run_rows(region.split(0, row.extent / width * width));
      }
      while (row.extent % width != 0) width /= 2;
      choice.width = static_cast<std::uint32_t>(width);
      pack(region, width);
    }

    constexpr std::uint32_t kLongRun = 8;
    if (is_cpu()) {
      choice.flat = choice.rank > 1 && row.extent < kSimdWidth;
      choice.run = choice.rank == 1 || row.extent > 4 * std::int64_t{kSimdWidth} ? kLongRun : 2;
    } else {
      // Each thread has about 16 bytes in flight.
      choice.run = std::min(kLongRun, static_cast<std::uint32_t>(widest_pack()) / choice.width);
      choice.batch = choice.run;
      // Running on into the next row costs each element its own divisions, which pays if many lanes would be idle.
      const auto extent = static_cast<std::uint32_t>(row.extent);
      choice.flat =
          choice.rank > 1 && 4 * std::uint64_t{extent} < 3 * std::uint64_t{round_up(extent, kSimdWidth * choice.run)};
    }
    constexpr std::size_t kMaxNarrowBytes = std::size_t{1} << 31;
    choice.narrow = choice.flat && std::max(to_.size(), from_ ? from_->size() : 0) < kMaxNarrowBytes;
    const std::uint32_t stretch = kSimdWidth * choice.run;
    launch(choice, region, choice.flat ? 1 : stretch, 1, choice.threads / kSimdWidth * (choice.flat ? stretch : 1));
  }

  /// Whether every line starts at a multiple of `width` elements. The destination's run along the last axis, and the
  /// source's along `from_line`.
  bool is_aligned(const Region& region, std::int64_t width, const Axis& from_line) const {
    const auto starts_well = [&](const Buffer& buffer, DType dtype) {
      return reinterpret_cast<std::uintptr_t>(buffer.address()) % (width * size_of(dtype)) == 0;
    };
    std::int64_t offsets = region.from | region.to;
    for (const Axis& axis : region.axes) {
      if (&axis != &from_line) offsets |= axis.from_stride;
      if (&axis != &region.axes.back()) offsets |= axis.to_stride;
    }
    return offsets % width == 0 && starts_well(to_, to_type_) && (!from_ || starts_well(*from_, from_type_));
  }

  /// Counts the region in packs of `width` elements.
  static void pack(Region& region, std::int64_t width) {
    region.from /= width;
    region.to /= width;
    for (Axis& axis : std::span(region.axes).first(region.axes.size() - 1)) {
      axis.from_stride /= width;
      axis.to_stride /= width;
    }
    region.axes.back().extent /= width;
  }

  /// A step of the walk covers `along` elements of the last axis, and `across` of the one before it.
  void launch(const Choice& choice, const Region& region, std::uint32_t along, std::uint32_t across,
              std::uint32_t steps_in_group) const {
    Walk walk{.from = region.from, .to = region.to, .steps = 1, .axes = {}};
    for (std::size_t i = 0; i < choice.rank; ++i) {
      const std::uint32_t outer_step = i + 2 == choice.rank ? across : 1;
      walk.axes.at(i) = walk_along(region.axes[i], i + 1 == choice.rank ? along : outer_step);
      walk.steps *= walk.axes.at(i).steps;
    }

    Launch launch(pipeline_for(device_, choice));
    if (from_) {
      launch.buffer(0, *from_);
    } else {
      launch.bytes(0, value_.bytes());
    }
    const std::size_t walk_bytes = offsetof(Walk, axes) + (choice.rank * sizeof(Walk::Axis));
    launch.buffer(1, to_).bytes(2, std::as_bytes(std::span(&walk, 1)).first(walk_bytes));
    launch.threadgroups({divide_up(static_cast<std::uint32_t>(walk.steps), steps_in_group)}, {choice.threads});
    recipient_.add(launch);
  }

  bool is_cpu() const { return !recipient_.for_gpu && device_.info().backend == "cpu"; }

  const Recipient& recipient_;
  Device device_;
  Buffer to_;
  std::optional<Buffer> from_;
  Scalar value_;
  DType from_type_;
  DType to_type_;
};

}  // namespace

void copy_elements(const Recipient& recipient, const Elements& to, const Elements& from, const Strides& from_strides) {
  if (to.memory.size() == 0) return;
  Copier(recipient, to, &from, 0).run(simplify(to.layout, from_strides, -reach_of(from.layout).lowest));
}

void fill_elements(const Recipient& recipient, const Elements& to, Scalar value) {
  if (to.memory.size() == 0) return;
  Copier(recipient, to, nullptr, value.astype(to.layout.dtype))
      .run(simplify(to.layout, Strides(to.layout.shape.size()), 0));
}

void copy_elements(const Tensor& to, const Tensor& from, const Strides& from_strides) {
  copy_elements({to.device(), &to.stream()}, {memory_of(to), to.layout()}, {memory_of(from), from.layout()},
                from_strides);
}

void fill_elements(const Tensor& to, Scalar value) {
  fill_elements({to.device(), &to.stream()}, {memory_of(to), to.layout()}, value);
}

bool overlap(const Buffer& a, const Buffer& b) {
  const auto first = reinterpret_cast<std::uintptr_t>(a.address());
  const auto second = reinterpret_cast<std::uintptr_t>(b.address());
  return a.size() != 0 && b.size() != 0 && first < second + b.size() && second < first + a.size();
}

Tensor dense_copy(const Tensor& from, DType dtype, const Stream& stream) {
  Tensor to = make_output(stream, from.shape(), dtype);
  state_of(from).storage->before_read(stream);
  copy_elements(to, from, from.strides());
  return to;
}

}  // namespace metalloid::tensor
