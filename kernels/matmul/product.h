// What the kernels of a product share: out = activation(alpha * a b + beta * c + bias), over batches.
// src/ops/matmul/product_launch.cpp is the host's side, and defines these:
//
//   ELEMENT     the type of the operands
//   SUM         the type in which they are multiplied and summed. For integers it is unsigned, so that it wraps
//   OUT         ELEMENT, or SUM where the inner dimension is split and each part leaves its own sums
//   ACTIVATION  if it is defined, a function of ../elementwise/functions.h
//   BATCHED     0 if there is one product, in one part
//   ADDS        0 if there is neither `c` nor `bias`
#pragma once

#include "../ops/common.h"
#include "../ops/shuffles.h"

#ifndef ELEMENT
#define ELEMENT float
#define SUM float
#endif
#ifndef OUT
#define OUT ELEMENT
#define BATCHED 1
#endif

#ifndef ADDS
#define ADDS 1
#endif

#ifdef ACTIVATION
#include "../elementwise/functions.h"
#else
#define ACTIVATION
#endif

constant constexpr int kBatchAxes = 4;

// The matrices of a product, as indices of its strides.
enum Role { kA, kB, kC, kBias, kOut, kRoles };

struct alignas(8) Factor {
  SUM value;
};

struct BatchAxis {
  Divisor extent;
  long strides[kRoles];
};

struct Product {
  long m, n, k;
  long row_strides[kRoles];
  long column_strides[kRoles];
  Factor alpha, beta;
  int has_c, has_bias;
  // A job is one tile of the result, in one part of the inner dimension, of one product of the batch.
  long jobs;
  Divisor tiles;
  Divisor tiles_across;
  Divisor parts;
  long part_length;
  // From one part's sums to the next's.
  long part_stride;
  long batch_rank;
  // The last axis first.
  BatchAxis batch[kBatchAxes];
};

#define PRODUCT_ARGUMENTS                                                                               \
  constant Product &product, device const ELEMENT *a, device const ELEMENT *b, device const ELEMENT *c, \
      device const ELEMENT *bias, device OUT *out

struct Job {
  Index tile;
  // Of the inner dimension.
  Index begin, end;
  Index offsets[kRoles];
};

inline Job job_of(constant Product& product, Index number) {
  Job job = {number, 0, Index(product.k), {}};
  if (!BATCHED) return job;
  job.tile = split_off(number, product.tiles);
  const Index part = split_off(number, product.parts);
  job.begin = part * Index(product.part_length);
  job.end = min(job.begin + Index(product.part_length), job.end);
  job.offsets[kOut] = part * Index(product.part_stride);
#pragma unroll 1
  for (int axis = 0; axis < int(product.batch_rank); ++axis) {
    const Index place = split_off(number, product.batch[axis].extent);
#pragma unroll
    for (int role = 0; role < kRoles; ++role) job.offsets[role] += place * Index(product.batch[axis].strides[role]);
  }
  return job;
}

// `offset` is a multiple of the width. Counting in packs lets the compiler see that the address is aligned.
template <int Width>
device const Pack<ELEMENT, Width>* pack_at(device const ELEMENT* elements, Index offset) {
  return reinterpret_cast<device const Pack<ELEMENT, Width>*>(elements) + (offset >> ctz(Width));
}

template <typename Real>
Real multiply_add(Real a, Real b, Real c) {
  return fma(a, b, c);
}
inline uint multiply_add(uint a, uint b, uint c) { return a * b + c; }
inline ulong multiply_add(ulong a, ulong b, ulong c) { return a * b + c; }

// Over each run of `Lanes` lanes, or over all 32 if it is more.
template <int Lanes>
SUM sum_of_lanes(SUM value) {
#pragma unroll
  for (ushort distance = 16; distance > 0; distance /= 2) {
    if (distance < Lanes) value += from_opposite_lane(value, distance);
  }
  return value;
}

// Turns the sums of one product of the batch into its result.
struct Result {
  constant Product& product;
  device const ELEMENT* c;
  device const ELEMENT* bias;
  device OUT* out;
  Job job;

  Index offset(Role role, Index row, Index column) const {
    return job.offsets[role] + row * Index(product.row_strides[role]) + column * Index(product.column_strides[role]);
  }

  // A short kernel asks for it first, so that these loads do not wait for the sum.
  SUM addend(Index row, Index column) const {
    SUM value = SUM(0);
    if (ADDS && product.has_bias) value = SUM(bias[offset(kBias, row, column)]);
    if (ADDS && product.has_c) value = multiply_add(SUM(product.beta.value), SUM(c[offset(kC, row, column)]), value);
    return value;
  }

  void store(Index row, Index column, SUM sum, SUM added) const {
    out[offset(kOut, row, column)] = OUT(ACTIVATION(multiply_add(SUM(product.alpha.value), sum, added)));
  }

  // It does nothing outside the result.
  void finish(Index row, Index column, SUM sum) const {
    if (row < Index(product.m) && column < Index(product.n)) store(row, column, sum, addend(row, column));
  }
};
