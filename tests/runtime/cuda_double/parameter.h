#pragma once

#include "runtime/cuda_double/driver.h"

#include <gtest/gtest.h>

#include <cstring>

namespace cuda_double {

/// The start of a launch's parameter, as a T.
template <typename T>
T parameter(const Launch& launch, std::size_t index) {
  T value{};
  EXPECT_GE(launch.parameters.at(index).size(), sizeof(value));
  std::memcpy(static_cast<void*>(&value), launch.parameters.at(index).data(), sizeof(value));
  return value;
}

}  // namespace cuda_double
