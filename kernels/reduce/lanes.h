// How the threads of a reduction, a scan or a sort work together.
#pragma once

#include "../ops/common.h"
#include "../ops/shuffles.h"

// Every kernel here takes these after its buffers.
#define THREAD_POSITION                                                                       \
  uint3 group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]], \
      uint lane [[thread_index_in_simdgroup]]

// A walk down the middle axis of [outer, length, inner], as in src/ops/reduce/passes.h.
struct Pass {
  long outer;
  long length;
  long inner;
  long outer_stride;
  long step;
  // What one step adds to an index.
  long weight;
  // The length is cut into `splits` spans, each of which gives its own state.
  long span;
  Divisor splits;
};

// A threadgroup is divided into teams of `Size` neighbouring threads. Teams of whole SIMD groups are numbered without
// the lane, so that the compiler sees that the number is uniform.
template <int Size>
struct Team {
  Team(uint3 group, uint simd, uint lane)
      : in_group(Size >= 32 ? int(simd) / ((Size + 31) / 32) : int((simd * 32) + lane) / Size),
        number((flat_group(group) * (THREADS / Size)) + in_group),
        member(Size > 32 ? int((simd % ((Size + 31) / 32) * 32) + lane) : int(lane % Size)) {}

  int in_group;
  Index number;
  int member;
};

// The CPU has too few registers to gain from unrolling a long body.
#if ON_CPU
#define UNROLL_ON_GPU _Pragma("clang loop unroll(disable)")
#else
#define UNROLL_ON_GPU _Pragma("unroll")
#endif
