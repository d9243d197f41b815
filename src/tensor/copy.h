// Strided copies and fills on one device. They run on the destination's stream, and order nothing across streams.
#pragma once

#include <metalloid/tensor.hpp>

namespace metalloid::tensor {

/// Takes launches: a stream, or else a graph.
struct Recipient {
  Device device;
  const Stream* stream = nullptr;
  Graph* graph = nullptr;
  /// Gives the CPU the kernels that a GPU would get.
  bool for_gpu = false;

  void add(const Launch& launch) const {
    if (stream != nullptr) {
      stream->dispatch(launch);
    } else {
      graph->add(launch);
    }
  }
};

bool overlap(const Buffer& a, const Buffer& b);

/// `memory` starts at the lowest element.
struct Elements {
  Buffer memory;
  const Layout& layout;
};

void copy_elements(const Recipient& recipient, const Elements& to, const Elements& from, const Strides& from_strides);
void fill_elements(const Recipient& recipient, const Elements& to, Scalar value);

/// `from` is read with `from_strides`, in the shape of `to`, which it does not overlap.
void copy_elements(const Tensor& to, const Tensor& from, const Strides& from_strides);

void fill_elements(const Tensor& to, Scalar value);

/// A new row-major tensor on `stream`, which belongs to the device of `from` and waits for it.
Tensor dense_copy(const Tensor& from, DType dtype, const Stream& stream);

}  // namespace metalloid::tensor
