// The families of built-in ops. Each adds its definitions to the list.
#pragma once

#include <metalloid/op_definition.hpp>

#include <vector>

namespace metalloid::ops {

using Definitions = std::vector<OpDefinition>;

Definitions builtin_ops();

}  // namespace metalloid::ops
