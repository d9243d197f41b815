// Tensors that share another's memory.
#include "tensor/layout.h"
#include "tensor/recording.h"
#include "tensor/storage.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

namespace metalloid {

using tensor::checked_axis;
using tensor::tuple_text;

namespace {

/// As `Operation::arguments`.
using Arguments = std::span<const std::int64_t>;

Tensor view_at(std::string_view op, const Tensor& base, Layout layout, std::int64_t offset, Arguments arguments = {}) {
  Tensor view = tensor::make_tensor(tensor::state_of(base).storage, std::move(layout), offset);
  tensor::Recorder::report({.kind = tensor::Operation::Kind::view,
                            .name = op,
                            .inputs = {&base, 1},
                            .outputs = {&view, 1},
                            .arguments = arguments});
  return view;
}

/// `shift` takes the first element to the view's. A view with no elements stays put, and so within the buffer.
Tensor view_of(std::string_view op, const Tensor& base, Layout layout, std::int64_t shift = 0,
               Arguments arguments = {}) {
  const bool is_empty = std::ranges::count(layout.shape, 0) != 0;
  return view_at(op, base, std::move(layout), base.offset() + (is_empty ? 0 : shift), arguments);
}

Layout without_axis(Layout layout, std::size_t axis) {
  layout.shape.erase(layout.shape.begin() + static_cast<std::ptrdiff_t>(axis));
  layout.strides.erase(layout.strides.begin() + static_cast<std::ptrdiff_t>(axis));
  return layout;
}

void infer_extent(Shape& shape, const Tensor& tensor) {
  const Shape given = shape;
  const auto open = std::ranges::find(shape, -1);
  if (std::ranges::count(shape, -1) > 1) {
    throw ArgumentError(fmt::format("reshape: the shape {} has more than one -1", tuple_text(given)));
  }
  if (open != shape.end()) *open = 1;
  const std::int64_t size = tensor::checked_size("reshape", shape, tensor.dtype());
  if (open == shape.end() ? size != tensor.size() : size == 0 || tensor.size() % size != 0) {
    throw ArgumentError(fmt::format("reshape: the {} elements of shape {} do not make the shape {}", tensor.size(),
                                    tuple_text(tensor.shape()), tuple_text(given)));
  }
  if (open != shape.end()) *open = tensor.size() / size;
}

/// Each new axis must lie within a run of old ones that steps evenly. The tensor is not empty.
std::optional<Strides> reshaped_strides(const Layout& old, const Shape& shape) {
  Strides strides(shape.size());
  std::size_t next = old.shape.size();
  // What is left of the current run.
  std::int64_t extent = 1;
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    while (extent % shape[axis] != 0) {
      --next;
      if (old.shape[next] == 1) continue;
      if (extent == 1) stride = old.strides[next];
      if (old.strides[next] != stride * extent) return std::nullopt;
      extent *= old.shape[next];
    }
    strides[axis] = stride;
    extent /= shape[axis];
    if (extent > 1) stride *= shape[axis];
  }
  return strides;
}

}  // namespace

Tensor Tensor::reshape(Shape shape) const {
  infer_extent(shape, *this);
  if (!is_contiguous()) {
    if (auto strides = reshaped_strides(layout(), shape)) return view_of("reshape", *this, {shape, dtype(), *strides});
  }
  return view_of("reshape", contiguous(), {shape, dtype(), tensor::row_major(shape)});
}

Tensor Tensor::permute(const std::vector<std::int64_t>& axes) const {
  Layout result{{}, dtype()};
  std::uint64_t seen = 0;
  for (const std::int64_t given : axes) {
    const std::size_t axis = checked_axis("permute", given, ndim());
    seen |= std::uint64_t{1} << axis;
    result.shape.push_back(shape()[axis]);
    result.strides.push_back(strides()[axis]);
  }
  if (axes.size() != ndim() || std::popcount(seen) != std::ssize(axes)) {
    throw ArgumentError(fmt::format("permute: the axes {} do not name each of {} once", tuple_text(axes), ndim()));
  }
  return view_of("permute", *this, std::move(result), 0, axes);
}

Tensor Tensor::transpose(std::int64_t axis, std::int64_t other_axis) const {
  const std::size_t first = checked_axis("transpose", axis, ndim());
  const std::size_t second = checked_axis("transpose", other_axis, ndim());
  Layout result = layout();
  std::swap(result.shape[first], result.shape[second]);
  std::swap(result.strides[first], result.strides[second]);
  return view_of("transpose", *this, std::move(result), 0, std::array{axis, other_axis});
}

Tensor Tensor::slice(std::int64_t axis, std::optional<std::int64_t> start, std::optional<std::int64_t> stop,
                     std::int64_t step) const {
  const std::size_t sliced = checked_axis("slice", axis, ndim());
  if (step == 0) throw ArgumentError("slice: the step is zero");
  const std::int64_t extent = shape()[sliced];
  const std::int64_t low = step > 0 ? 0 : -1;
  const std::int64_t high = extent + low;
  const auto clamp = [&](std::int64_t bound) { return std::clamp(bound < 0 ? bound + extent : bound, low, high); };
  const std::int64_t first = start ? clamp(*start) : step > 0 ? low : high;
  const std::int64_t end = stop ? clamp(*stop) : step > 0 ? high : low;
  const bool is_empty = step > 0 ? first >= end : first <= end;

  Layout result = layout();
  result.shape[sliced] = is_empty ? 0 : ((end - first + (step > 0 ? -1 : 1)) / step) + 1;
  if (result.shape[sliced] > 1) result.strides[sliced] *= step;
  return view_of("slice", *this, std::move(result), first * strides()[sliced], std::array{axis, first, step});
}

Tensor Tensor::select(std::int64_t axis, std::int64_t index) const {
  const std::size_t chosen = checked_axis("select", axis, ndim());
  const std::int64_t extent = shape()[chosen];
  if (index < -extent || index >= extent) {
    throw IndexError(
        fmt::format("select: index {} is out of range for axis {} of shape {}", index, chosen, tuple_text(shape())));
  }
  return view_of("select", *this, without_axis(layout(), chosen),
                 (index < 0 ? index + extent : index) * strides()[chosen], std::array{axis, index});
}

Tensor Tensor::flip(std::int64_t axis) const {
  checked_axis("flip", axis, ndim());
  return slice(axis, {}, {}, -1);
}

Tensor Tensor::squeeze(std::int64_t axis) const {
  const std::size_t chosen = checked_axis("squeeze", axis, ndim());
  if (shape()[chosen] != 1) {
    throw ArgumentError(fmt::format("squeeze: axis {} of shape {} does not have extent 1", axis, tuple_text(shape())));
  }
  return view_of("squeeze", *this, without_axis(layout(), chosen));
}

Tensor Tensor::unsqueeze(std::int64_t axis) const {
  const std::size_t added = checked_axis("unsqueeze", axis, ndim() + 1);
  Layout result = layout();
  const std::int64_t stride = added == ndim() ? 1 : strides()[added] * shape()[added];
  result.shape.insert(result.shape.begin() + static_cast<std::ptrdiff_t>(added), 1);
  result.strides.insert(result.strides.begin() + static_cast<std::ptrdiff_t>(added), stride);
  tensor::check_layout("unsqueeze", result);
  return view_of("unsqueeze", *this, std::move(result));
}

Tensor Tensor::broadcast_to(Shape shape) const {
  tensor::checked_size("broadcast_to", shape, dtype());
  Strides strides = tensor::broadcast_strides("broadcast_to", layout(), shape);
  return view_of("broadcast_to", *this, {std::move(shape), dtype(), std::move(strides)});
}

Tensor Tensor::as_strided(Shape shape, Strides strides, std::int64_t offset) const {
  Layout result{std::move(shape), dtype(), std::move(strides)};
  tensor::check_within("as_strided", result, offset, tensor::state_of(*this).storage->buffer().size());
  return view_at("as_strided", *this, std::move(result), offset);
}

Tensor Tensor::view(DType dtype) const {
  const auto from = static_cast<std::int64_t>(size_of(this->dtype()));
  const auto to = static_cast<std::int64_t>(size_of(dtype));
  Layout result{shape(), dtype, strides()};
  if (from == to) return view_of("view", *this, std::move(result));

  bool fits = ndim() > 0 && (strides().back() == 1 || shape().back() <= 1) && shape().back() * from % to == 0;
  for (std::size_t axis = 0; axis + 1 < ndim(); ++axis) {
    fits = fits && (shape()[axis] <= 1 || size() == 0 || strides()[axis] * from % to == 0);
    result.strides[axis] = strides()[axis] * from / to;
  }
  fits = fits && (size() == 0 || (offset() * from % to == 0 && reinterpret_cast<std::uintptr_t>(data()) % to == 0));
  if (!fits) {
    throw ArgumentError(fmt::format(
        "view: {} of shape {}, strides {} and offset {} cannot be seen as {}: each row must be dense, aligned, and a "
        "whole number of the new elements",
        to_string(this->dtype()), tuple_text(shape()), tuple_text(strides()), offset(), to_string(dtype)));
  }
  result.shape.back() = shape().back() * from / to;
  result.strides.back() = 1;
  tensor::check_layout("view", result);
  return view_at("view", *this, std::move(result), offset() * from / to);
}

}  // namespace metalloid
