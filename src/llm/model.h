#pragma once

#include "llm/weights.h"

namespace metalloid::detail {

struct ModelState {
  Device device;
  /// Which form the kernels take.
  bool for_gpu;
  llm::Config config;
  llm::Weights weights;
  llm::ModelInfo info;
};

}  // namespace metalloid::detail
