// Shares out the positions of a shape among SIMD groups, and finds each one in several strided operands.
// src/ops/layout/walk.h is the host's side, and defines these:
//
//   RANK        of the shape
//   RUN         a SIMD group takes this many times 32 positions
//   FLAT        whether they run on from one row into the next. If not, they are a stretch of one row
//   SLABS       whether the same stretch of every row comes before the next stretch of any
//   UNIT, ZERO  a bit for each operand whose stride along a row is 1, or 0
#pragma once

#include "../ops/common.h"

// So that each file also compiles alone.
#ifndef RANK
#define RANK 2
#define RUN 4
#define FLAT 1
#define SLABS 0
#define UNIT 1
#define ZERO 0
#endif

struct WalkAxis {
  // The extent; or along a row that is taken in stretches, how many those are.
  Divisor steps;
  long strides[4];
};

struct Walk {
  // The product of all the steps.
  long steps;
  long row;
  WalkAxis axes[RANK];
};

struct Place {
  Index along[RANK];
  bool exists;
};

struct Walker {
  Index simd_group;
  Index lane;

  Walker(uint3 group, uint simd, uint lane_in_simd)
      : simd_group((flat_group(group) * (THREADS / 32)) + Index(simd)), lane(Index(lane_in_simd)) {}

  // A lane's `i`th position.
  Place place(constant Walk& walk, int i) const {
    Index rest = FLAT ? (((simd_group * RUN) + i) * 32) + lane : simd_group;
    Place result;
    result.exists = rest < Index(walk.steps);
    constexpr int kSlowest = SLABS ? RANK - 1 : 0;
#pragma unroll
    for (int axis = RANK - 1; axis >= 0; --axis) {
      if (axis == kSlowest) continue;
      // Not `split_off`: short rows would break the pattern that the CPU's compiler expects of a plain division.
      constant Divisor& steps = walk.axes[axis].steps;
      const Index whole = rest;
      rest = WIDE ? quotient(whole, steps) : Index((mulhi(uint(whole), steps.multiplier) + uint(whole)) >> steps.shift);
      result.along[axis] = whole - (rest * Index(steps.value));
    }
    result.along[kSlowest] = rest;
    if (!FLAT) {
      result.along[RANK - 1] = (((result.along[RANK - 1] * RUN) + i) * 32) + lane;
      result.exists = result.exists && result.along[RANK - 1] < Index(walk.row);
    }
    return result;
  }
};

// Where a position that exists is in an operand.
inline Index offset_in(constant Walk& walk, int operand, Place place) {
  Index offset = 0;
#pragma unroll
  for (int axis = 0; axis < RANK - 1; ++axis) offset += place.along[axis] * Index(walk.axes[axis].strides[operand]);
  if ((ZERO >> operand) & 1) return offset;
  return offset + (place.along[RANK - 1] * ((UNIT >> operand) & 1 ? 1 : Index(walk.axes[RANK - 1].strides[operand])));
}
