// The order in which a search under a time budget tries its candidates.
#pragma once

#include "tune/problem.h"

#include <random>

namespace metalloid::tune {

/// Guesses each candidate's time from those of its tried neighbours, and tries the lowest guess next. Some picks are
/// random, so that it can leave a valley.
class GuidedSearch {
 public:
  /// `open` are the positions in `candidates` that may be tried.
  GuidedSearch(const std::vector<Candidate>& candidates, const std::vector<std::size_t>& open);

  std::size_t left() const { return open_.size(); }
  std::vector<std::size_t> take(std::size_t count);
  /// With no time, if it was wrong or failed.
  void learn(std::size_t candidate, std::optional<double> seconds);

 private:
  /// The weighted sums of the logarithms of its neighbours' times.
  struct Guess {
    std::size_t candidate;
    double sum = 0;
    double weight = 0;
  };

  const std::vector<Candidate>* candidates_;
  std::vector<Guess> open_;
  std::optional<double> slowest_;
  std::size_t taken_ = 0;
  std::mt19937_64 random_;
};

}  // namespace metalloid::tune
