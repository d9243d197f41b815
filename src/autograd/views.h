// Gradients through shared memory: of views, and of tensors that have been written in place.
#pragma once

#include "autograd/graph.h"
#include "tensor/recording.h"

namespace metalloid::autograd {

/// Which elements of its storage a tensor has. It does not keep the storage alive.
struct Region {
  explicit Region(const Tensor& tensor) : layout(tensor.layout()), offset(tensor.offset()) {}

  bool is_empty() const;
  /// The offsets of the lowest element, and of the one past the highest.
  std::int64_t begin() const;
  std::int64_t end() const;
  /// Whether the bytes that the two span meet.
  bool meets(const Region& other) const;
  bool is_same_as(const Region& other) const;
  /// Whether two of its indices may mean one element.
  bool overlaps_itself() const;

  Layout layout;
  std::int64_t offset;
};

/// Whether each element of the view is known to be one element of the base. Only `as_strided` can make this false.
bool lies_within(const Region& view, const Region& base);

/// For a view that keeps the type, and lies within its base.
Backward view_backward(const tensor::Operation& view);

/// For a tensor whose memory has been assigned to, at `targets` in that order. The inputs are the tensor as it was,
/// and then the source of each assignment.
Backward overwritten_backward(Region tensor, std::vector<Region> targets);

/// Zeros of `shape`, but for `gradient` at the indices of a slice.
Tensor unslice(const Arithmetic& arithmetic, const Tensor& gradient, const Shape& shape, std::int64_t axis,
               std::int64_t first, std::int64_t step);
Tensor unpermute(const Tensor& gradient, const Axes& axes);

}  // namespace metalloid::autograd
