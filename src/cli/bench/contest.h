// Checks and times several implementations of one problem, on the same memory and by the same clock.
#pragma once

#include "cli/bench/problem.h"
#include "harness/timing.h"

#include <metalloid/metalloid.hpp>

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace metalloid::bench {

/// One copy of a problem's arrays on a device, in the order of Step::arrays.
using Arrays = std::vector<Buffer>;

/// Starts some work. It is finished once the stream has been synchronised.
using Run = std::function<void()>;

struct Contender {
  std::string name;
  /// Returns what solves the problem once for each copy of the arrays, in order. The problem and the arrays outlive it.
  std::function<Run(const Problem&, const Stream&, std::span<const Arrays>)> record;
  /// Rounding that this implementation is documented to add to the problem's.
  double extra_absolute_tolerance = 0;
};

/// The problem's MSL kernels, through Metalloid.
Contender metalloid_contender();

Library compile_kernels(const Device& device, const std::string& file);
Launch make_launch(const Library& library, const Step& step, const Arrays& arrays);

/// Uploads the inputs, and poisons the other arrays.
Arrays upload(const Problem& problem, const Stream& stream);

/// Throws Error unless `arrays` hold the contender's right answer, and nothing was written past its end.
void check_arrays(const Problem& problem, const Contender& contender, const Stream& stream, const Arrays& arrays);

/// Takes one sample from each sampler in turn, `rounds` times, so that drift falls on all alike.
std::vector<Summary> interleave(std::span<const std::function<double()>> samplers, int rounds);

/// The seconds that each contender takes to solve the problem once. Throws Error if one of them is wrong.
std::vector<Summary> time_contenders(const Problem& problem, const Stream& stream,
                                     std::span<const Contender> contenders);

}  // namespace metalloid::bench
