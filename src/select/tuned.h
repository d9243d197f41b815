// What the op library asks of the tuning database.
#pragma once

#include <metalloid/op_definition.hpp>

namespace metalloid::select {

struct Winner {
  std::string variant;
  Settings settings;
};

/// The user's, or else one that ships with the library. It may name a variant or a setting that no longer exists.
std::optional<Winner> find_winner(const OpProblem& problem, bool uses_shipped);

/// Changes whenever an answer of `find_winner` may have. Every call of an op asks for it.
std::uint64_t generation();

}  // namespace metalloid::select
