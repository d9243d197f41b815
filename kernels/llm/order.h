// On Hopper, a kernel of a graph starts while those before it still run, and fetches weights in the meantime.
//
//   OVERLAPS  whether it does
//
// Before `wait_for_earlier_kernels`, a kernel may read only what no kernel of the graph has written so far, and must
// write nothing. Every threadgroup must call it.
#pragma once

#include "../ops/common.h"

#ifndef OVERLAPS
#define OVERLAPS 0
#endif

#if OVERLAPS
#include <metalloid/hopper.h>
using metalloid::hopper::let_next_kernel_start;
using metalloid::hopper::wait_for_earlier_kernels;
#else
inline void let_next_kernel_start() {}
inline void wait_for_earlier_kernels() {}
#endif

// For a kernel that has nothing to fetch early.
inline void take_turn() {
  let_next_kernel_start();
  wait_for_earlier_kernels();
}
