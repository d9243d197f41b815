#pragma once

#include "ops/registry.h"

namespace metalloid::ops {

// Every op takes these two settings. They let a small test on any device run the kernels that a huge call or a GPU
// gets.
inline constexpr std::string_view kWideSetting = "wide";
inline constexpr std::string_view kGpuSetting = "gpu";
bool is_set(const OpOptions& options, std::string_view setting);

/// Checks a call against the op's definition, fills in what it left out, and infers its outputs.
OpProblem describe(const detail::OpState& op, const Device& device, std::vector<OpInputLayout> inputs,
                   const Attributes& attributes, const OpOptions& options);

/// The declared input that a call's input stands for.
const OpDefinition::Input& declared_input(const OpDefinition& definition, std::size_t index);

}  // namespace metalloid::ops
