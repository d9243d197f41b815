#include "autograd/views.h"

#include "tensor/layout.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace metalloid::autograd {
namespace {

std::int64_t count_of(const Shape& shape) {
  return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

/// The region's elements in `flat`, which stands for the storage from `origin` on.
Tensor part_of(const Tensor& flat, std::int64_t origin, const Region& region) {
  return flat.as_strided(region.layout.shape, region.layout.strides, region.offset - origin);
}

/// A flat tensor for the storage from `begin` to `end`, with the gradient of each element of the region in its place.
Tensor spread(const Arithmetic& arithmetic, const Tensor& gradient, Region region, std::int64_t begin,
              std::int64_t end) {
  for (std::size_t axis = 0; axis < gradient.ndim(); ++axis) {
    if (region.layout.strides[axis] == 0) region.layout.shape[axis] = 1;
  }
  const Tensor values = arithmetic.sum_to(gradient, region.layout.shape);
  Tensor flat = arithmetic.zeros({end - begin}, ops::working_type(values.dtype()));
  if (!region.overlaps_itself()) {
    part_of(flat, begin, region).copy_from(values);
    return flat;
  }
  const Tensor places = part_of(arithmetic.iota(end - begin), begin, region);
  return arithmetic.call("index_add", {flat, places.reshape({-1}), arithmetic.wide(values).reshape({-1})},
                         {{"dim", std::int64_t{0}}});
}

Tensor view_gradient(const Arithmetic& arithmetic, const Tensor& gradient, std::string_view name, const Axes& arguments,
                     const Region& base, const Region& view) {
  const Shape& shape = base.layout.shape;
  if (view.is_empty()) return arithmetic.zeros(shape, gradient.dtype());
  if (name == "broadcast_to") return gradient;
  if (name == "permute") return unpermute(gradient, arguments);
  if (name == "transpose") return gradient.transpose(arguments[0], arguments[1]);
  if (name == "slice") return unslice(arithmetic, gradient, shape, arguments[0], arguments[1], arguments[2]);
  if (name == "select")
    return unslice(arithmetic, gradient.unsqueeze(arguments[0]), shape, arguments[0], arguments[1], 1);
  if (name == "as_strided") {
    return part_of(spread(arithmetic, gradient, view, base.begin(), base.end()), base.begin(), base);
  }
  // The others keep the elements in their order.
  return gradient.reshape(shape);
}

}  // namespace

bool Region::is_empty() const { return count_of(layout.shape) == 0; }

std::int64_t Region::begin() const { return offset + tensor::reach_of(layout).lowest; }

std::int64_t Region::end() const { return offset + tensor::reach_of(layout).highest + 1; }

bool Region::meets(const Region& other) const {
  const auto size = static_cast<std::int64_t>(size_of(layout.dtype));
  const auto other_size = static_cast<std::int64_t>(size_of(other.layout.dtype));
  return !is_empty() && !other.is_empty() && begin() * size < other.end() * other_size &&
         other.begin() * other_size < end() * size;
}

bool Region::is_same_as(const Region& other) const {
  return offset == other.offset && layout.dtype == other.layout.dtype && layout.shape == other.layout.shape &&
         layout.strides == other.layout.strides;
}

bool Region::overlaps_itself() const {
  std::vector<std::pair<std::int64_t, std::int64_t>> steps;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] > 1) steps.emplace_back(std::abs(layout.strides[axis]), layout.shape[axis]);
  }
  std::ranges::sort(steps);
  std::int64_t reach = 0;
  for (const auto& [stride, extent] : steps) {
    if (stride <= reach) return true;
    reach += stride * (extent - 1);
  }
  return false;
}

bool lies_within(const Region& view, const Region& base) {
  if (view.is_empty()) return true;
  const bool has_no_gaps = count_of(base.layout.shape) == base.end() - base.begin() && !base.overlaps_itself();
  return has_no_gaps && view.begin() >= base.begin() && view.end() <= base.end();
}

Backward view_backward(const tensor::Operation& view) {
  return [name = std::string(view.name), arguments = Axes(view.arguments.begin(), view.arguments.end()),
          base = Region(view.inputs[0]),
          region = Region(view.outputs[0])](const Arithmetic& arithmetic, const Gradients& cotangents) {
    return Gradients{view_gradient(arithmetic, only(cotangents), name, arguments, base, region)};
  };
}

Backward overwritten_backward(Region tensor, std::vector<Region> targets) {
  return [tensor = std::move(tensor), targets = std::move(targets)](const Arithmetic& arithmetic,
                                                                    const Gradients& cotangents) {
    std::int64_t begin = tensor.begin();
    std::int64_t end = tensor.end();
    for (const Region& target : targets) {
      begin = std::min(begin, target.begin());
      end = std::max(end, target.end());
    }
    const Tensor flat = spread(arithmetic, only(cotangents), tensor, begin, end);
    const Tensor survives = arithmetic.full(flat.shape(), true, DType::boolean);
    Gradients gradients(1 + targets.size());
    // An element's gradient goes to the last assignment that wrote it.
    for (std::size_t i = targets.size(); i-- > 0;) {
      const Tensor written = part_of(flat, begin, targets[i]);
      gradients[1 + i] = written.clone();
      written.fill(0);
      part_of(survives, begin, targets[i]).fill(false);
    }
    gradients[0] = arithmetic.where(part_of(survives, begin, tensor), only(cotangents), 0.0);
    return gradients;
  };
}

Tensor unslice(const Arithmetic& arithmetic, const Tensor& gradient, const Shape& shape, std::int64_t axis,
               std::int64_t first, std::int64_t step) {
  if (gradient.shape() == shape) return step > 0 ? gradient : gradient.flip(axis);
  Tensor whole = arithmetic.zeros(shape, gradient.dtype());
  const std::int64_t count = gradient.shape()[tensor::checked_axis("slice", axis, shape.size())];
  whole.slice(axis, first, {}, step).slice(axis, 0, count).copy_from(gradient);
  return whole;
}

Tensor unpermute(const Tensor& gradient, const Axes& axes) {
  Axes inverse(axes.size());
  for (std::int64_t i = 0; i < std::ssize(axes); ++i)
    inverse[tensor::checked_axis("permute", axes[i], axes.size())] = i;
  return gradient.permute(inverse);
}

}  // namespace metalloid::autograd
