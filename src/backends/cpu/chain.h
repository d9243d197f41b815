// Runs a graph's launches with no visit to the scheduler between them.
#pragma once

#include "backends/cpu/scheduler.h"

namespace metalloid::backends::cpu {

/// Returns tasks that do what these do, in the same order. None of these may wait for another sequence.
std::vector<std::unique_ptr<Task>> chain(std::vector<std::unique_ptr<Task>> tasks, unsigned threads);

}  // namespace metalloid::backends::cpu
