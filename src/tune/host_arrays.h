// Work on whole arrays that the host does, on all its cores: making inputs, and judging outputs.
#pragma once

#include "tune/problem.h"

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace metalloid::tune {

/// Calls `body`, which must not throw, for each index below `count`. `finished` is called on the caller's thread, with
/// the number done, whenever that has grown.
void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& body,
                          const std::function<void(std::size_t)>& finished = {});

/// Row-major.
struct HostArray {
  DType dtype = DType::float32;
  std::vector<std::byte> bytes;

  std::size_t size() const { return bytes.size() / size_of(dtype); }
  void read(const Tensor& tensor);
};

/// Its file's elements, or random ones that depend only on its name and type.
Tensor make_input(const Array& array, const Device& device);

struct Expected {
  explicit Expected(HostArray values);

  HostArray values;
  /// The root mean square of the finite values.
  double magnitude = 0;
};

struct Comparison {
  double absolute_error = 0;
  /// Against the expected value, or a hundredth of their magnitude if that is more.
  double relative_error = 0;
  /// Empty if every element is within the tolerance.
  std::string fault;
};

/// `found` was filled with the byte `poison` before the kernel ran.
Comparison compare(const std::string& name, const HostArray& found, const Expected& expected, Tolerance tolerance,
                   std::uint8_t poison);

}  // namespace metalloid::tune
