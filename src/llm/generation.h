#pragma once

#include "llm/model.h"

namespace metalloid::llm {

/// The requests have been checked. Throws ArgumentError if the cache serves another generation.
Generation start_generation(std::shared_ptr<const detail::ModelState> model, const std::vector<Request>& requests,
                            const Cache& cache);

}  // namespace metalloid::llm
