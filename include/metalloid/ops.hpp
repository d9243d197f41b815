// The built-in ops, with PyTorch's names and meaning. <metalloid/metalloid.hpp> leaves them out.
#pragma once

#include <metalloid/op.hpp>
#include <metalloid/ops/attention.hpp>
#include <metalloid/ops/conv.hpp>
#include <metalloid/ops/elementwise.hpp>
#include <metalloid/ops/layout.hpp>
#include <metalloid/ops/linalg.hpp>
#include <metalloid/ops/matmul.hpp>
#include <metalloid/ops/norm.hpp>
#include <metalloid/ops/pool.hpp>
#include <metalloid/ops/quantize.hpp>
#include <metalloid/ops/reduce.hpp>
