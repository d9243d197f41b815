#include "select/tuned.h"

namespace metalloid::select {

std::optional<Winner> find_winner(const OpProblem& /*problem*/) { return std::nullopt; }

std::uint64_t generation() { return 0; }

}  // namespace metalloid::select
