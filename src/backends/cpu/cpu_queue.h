#pragma once

#include "backends/cpu/scheduler.h"
#include "runtime/backend.h"

#include <memory>

namespace metalloid::backends::cpu {

std::unique_ptr<runtime::Queue> make_queue(Scheduler& scheduler);
std::unique_ptr<runtime::Queue> make_eager_queue(Scheduler& scheduler);
std::unique_ptr<runtime::Recording> make_recording();

}  // namespace metalloid::backends::cpu
