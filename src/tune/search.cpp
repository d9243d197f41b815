#include "tune/search.h"

#include <algorithm>
#include <cmath>

namespace metalloid::tune {
namespace {

constexpr std::size_t kRandomEvery = 4;

/// Steps along the lists of values. Another kernel is far away.
double distance(const Candidate& a, const Candidate& b) {
  if (a.group != b.group || a.position.size() != b.position.size()) return 32;
  double steps = 0;
  for (std::size_t i = 0; i < a.position.size(); ++i) steps += std::abs(a.position[i] - b.position[i]);
  return std::max(steps, 1.0);
}

}  // namespace

GuidedSearch::GuidedSearch(const std::vector<Candidate>& candidates, const std::vector<std::size_t>& open)
    : candidates_(&candidates) {
  for (const std::size_t candidate : open) open_.push_back({candidate});
  std::ranges::shuffle(open_, random_);
  std::ranges::partition(open_, [&](const Guess& guess) { return candidates[guess.candidate].is_incumbent; });
}

std::vector<std::size_t> GuidedSearch::take(std::size_t count) {
  std::vector<std::size_t> taken;
  while (taken.size() < count && !open_.empty()) {
    const auto next =
        ++taken_ % kRandomEvery == 0 || !slowest_
            ? open_.begin()
            : std::ranges::min_element(open_, {}, [](const Guess& guess) { return guess.sum / guess.weight; });
    taken.push_back(next->candidate);
    open_.erase(next);
  }
  return taken;
}

void GuidedSearch::learn(std::size_t candidate, std::optional<double> seconds) {
  if (seconds) slowest_ = std::max(slowest_.value_or(0), *seconds);
  if (!slowest_) return;
  const double value = std::log(std::max(seconds.value_or(*slowest_), 1e-9));
  for (Guess& guess : open_) {
    const double weight = std::pow(distance((*candidates_)[candidate], (*candidates_)[guess.candidate]), -4);
    guess.sum += weight * value;
    guess.weight += weight;
  }
}

}  // namespace metalloid::tune
