#pragma once

#include "backends/discovery.h"

namespace metalloid::backends::cuda {

Discovery discover();

class Context;
/// The device is one of those.
Context& context_of(const Device& device);

}  // namespace metalloid::backends::cuda
