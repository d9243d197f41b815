// Times candidates on copies of their arrays that no cache holds.
#pragma once

#include "tune/judge.h"

namespace metalloid::tune {

/// A candidate that is being timed.
struct Entrant {
  Runner runner;
  /// Of the run that was judged.
  double first_seconds = 0;
  std::optional<Graph> graph = {};
  std::vector<double> device_seconds = {};
  std::vector<double> round_trip_seconds = {};
};

class Stopwatch {
 public:
  /// `fastest` is a rough time of the fastest candidate. `arrays` and `inputs` must outlive this object.
  Stopwatch(const std::vector<Array>& arrays, const Inputs& inputs, const Device& device, double fastest);

  std::size_t copies() const { return copies_.size(); }

  /// Adds one sample of each kind.
  void sample(Entrant& entrant);

 private:
  double time_graph(Entrant& entrant);
  double time_launches(const Entrant& entrant);
  /// The copy that has been left alone for longest.
  const Buffers& next_copy();
  /// Gives the arrays that are both input and output their first contents again, in the last `count` copies used.
  void restore(std::size_t count) const;

  const std::vector<Array>* arrays_;
  const Inputs* inputs_;
  Stream stream_;
  bool on_cpu_;
  bool has_in_place_ = false;
  std::vector<Buffers> copies_;
  std::size_t turn_ = 0;
  /// Runs in one sample. They are the same for all candidates, so that the clock's own cost is.
  std::size_t graph_runs_ = 0;
  std::size_t launch_runs_ = 1;
};

}  // namespace metalloid::tune
