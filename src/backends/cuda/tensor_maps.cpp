#include "backends/cuda/tensor_maps.h"

#include "backends/cuda/context.h"
#include "backends/cuda/cuda_backend.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <dlfcn.h>

#include <bit>

namespace metalloid::backends::cuda {
namespace {

constexpr std::uint32_t kRank = 4;
constexpr int kNone = 0;
constexpr int kSwizzle128 = 3;
constexpr int kFetch256IntoL2 = 3;
constexpr Result kErrorInvalidValue = 1;

using Sizes = const std::uint64_t*;
using Counts = const std::uint32_t*;
using EncodeTiled = Result(void*, int, std::uint32_t, void*, Sizes, Sizes, Counts, Counts, int, int, int, int);
using EncodeIm2col = Result(void*, int, std::uint32_t, void*, Sizes, Sizes, const int*, const int*, std::uint32_t,
                            std::uint32_t, Counts, int, int, int, int);

/// These came with CUDA 12, and the rest of the back end runs on 11. There they are null.
struct Encoders {
  EncodeTiled* tiled;
  EncodeIm2col* im2col;
};

const Encoders& encoders() {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  static const Encoders found{reinterpret_cast<EncodeTiled*>(dlsym(driver, "cuTensorMapEncodeTiled")),
                              reinterpret_cast<EncodeIm2col*>(dlsym(driver, "cuTensorMapEncodeIm2col"))};
  return found;
}

/// The driver lists the last axis first, and leaves out its stride.
struct Array {
  int type = 0;
  std::array<std::uint64_t, kRank> extents = {1, 1, 1, 1};
  std::array<std::uint64_t, kRank - 1> strides = {16, 16, 16};
};

template <typename Encode>
TensorMap encode(const Buffer& memory, const Layout& layout, const Encode& call) {
  const Device device = memory.device();
  if (!is_hopper(device)) {
    throw ArgumentError(
        fmt::format("tensor_map: {} is not a Hopper GPU with the driver of CUDA 12 or later", device.info().id));
  }
  const std::size_t rank = layout.shape.size();
  // Only the size of an element matters. The driver's numbers are for uint8, uint16, uint32 and uint64.
  Array array{std::array{0, 1, 2, 4}.at(std::countr_zero(size_of(layout.dtype)))};
  for (std::size_t axis = 0; axis < std::min<std::size_t>(rank, kRank); ++axis) {
    array.extents.at(axis) = layout.shape[rank - 1 - axis];
    if (axis > 0 && array.extents.at(axis) != 1) {
      array.strides.at(axis - 1) = layout.strides[rank - 1 - axis] * size_of(layout.dtype);
    }
  }

  alignas(64) TensorMap map = {};
  Context& context = context_of(device);
  const Context::Scope scope(context);
  const bool fits = rank >= 1 && rank <= kRank && (layout.strides.back() == 1 || layout.shape.back() == 1);
  const Result result = fits ? call(map.data(), array) : kErrorInvalidValue;
  if (result == kErrorInvalidValue) {
    throw ArgumentError(fmt::format(
        "tensor_map: expected 1 to 4 axes with the last dense; an address, other strides and a box's rows "
        "that are multiples of 16 bytes; and a box of at most 256 a side, but got the shape ({}) and the "
        "strides ({}) of {} at {}",
        fmt::join(layout.shape, ", "), fmt::join(layout.strides, ", "), to_string(layout.dtype), memory.address()));
  }
  context.check(result, "making a tensor map");
  // Drivers up to CUDA 13.1 can set a bit that lets the hardware read on past a small array.
  constexpr std::size_t kSmallArray = std::size_t{128} << 10;
  if (memory.size() < kSmallArray) map[10] &= ~std::byte{1 << 5};
  return map;
}

}  // namespace

bool is_hopper(const Device& device) {
  return device.info().architecture == "sm_90" && encoders().tiled != nullptr && encoders().im2col != nullptr;
}

TensorMap box_map(const Buffer& memory, const Layout& layout, const Shape& box) {
  if (box.size() != layout.shape.size()) {
    throw ArgumentError(
        fmt::format("tensor_map: expected a box of {} axes, but got {}", layout.shape.size(), box.size()));
  }
  return encode(memory, layout, [&](void* map, const Array& array) {
    const std::array<std::uint32_t, kRank> steps = {1, 1, 1, 1};
    std::array<std::uint32_t, kRank> sides = steps;
    std::transform(box.rbegin(), box.rend(), sides.begin(),
                   [](auto side) { return std::clamp<std::int64_t>(side, 0, 257); });
    const int swizzle = sides[0] * size_of(layout.dtype) == 128 ? kSwizzle128 : kNone;
    return encoders().tiled(map, array.type, kRank, memory.address(), array.extents.data(), array.strides.data(),
                            sides.data(), steps.data(), kNone, swizzle, kFetch256IntoL2, kNone);
  });
}

TensorMap window_map(const Buffer& memory, const Layout& layout, const Windows& windows) {
  return encode(memory, layout, [&](void* map, const Array& array) {
    const std::array lower = {windows.first[1], windows.first[0]};
    const std::array upper = {windows.past_end[1], windows.past_end[0]};
    const std::array<std::uint32_t, kRank> steps = {1, static_cast<std::uint32_t>(windows.stride[1]),
                                                    static_cast<std::uint32_t>(windows.stride[0]), 1};
    return encoders().im2col(map, array.type, kRank, memory.address(), array.extents.data(), array.strides.data(),
                             lower.data(), upper.data(), 64, 64, steps.data(), kNone, kSwizzle128, kFetch256IntoL2,
                             kNone);
  });
}

}  // namespace metalloid::backends::cuda
