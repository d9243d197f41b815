#include "backends/cuda/tensor_maps.h"
#include "tensor/storage.h"

namespace metalloid {

TensorMap tensor_map(const Tensor& tensor, const Shape& box) {
  return backends::cuda::box_map(tensor::memory_of(tensor), tensor.layout(), box);
}

}  // namespace metalloid
