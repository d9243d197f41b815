// A matrix times a few vectors, with the norm before it and the bias, gate or residual after it.
//
// A threadgroup has ROWS rows, and a thread has the same few packs of each. So it reads little of the vectors, and for a
// small matrix it has asked for all its weights before the kernel that makes the vectors has ended.
//
//   T, IN, OUT    the types of the weights, the vectors and the results
//   BITS, GROUP   as in quantize/grouped.metal. BITS is 0 if the matrix is not quantised
//   COLUMNS       of the matrix
//   WIDTH         columns in a pack
//   LOADS         packs of each row that a thread has in flight
//   ROWS          a power of two. If GATED, half are of each matrix
//   VECTORS       to a threadgroup: a power of two, with ROWS * VECTORS at most 32
//   NORM, BIAS, GATED, ACTIVATION, ACCUMULATES   as in src/llm/projection.h
#include "../ops/lane_sums.h"
#include "activation.h"
#include "order.h"

#ifndef T
#define T bfloat
#define IN float
#define OUT float
#define BITS 0
#define GROUP 0
#define COLUMNS 2048
#define WIDTH 8
#define LOADS 1
#define ROWS 8
#define VECTORS 1
#define NORM 1
#define BIAS 1
#define GATED 1
#define ACTIVATION 0
#define ACCUMULATES 0
#endif

constant constexpr int kPacks = COLUMNS / WIDTH;
constant constexpr int kResults = GATED ? ROWS / 2 : ROWS;

// As in src/llm/matvec.cpp.
struct Sizes {
  int rows;
  int vectors;
  float epsilon;
  // See quantize/matvec.metal.
  float one;
};

#if BITS == 0

using Stored = Pack<T, WIDTH>;

struct Weights {
  Stored pack;
};

inline Weights load_weights(const device Stored* values, const device T*, const device T*, long pack) {
  return {values[pack]};
}

inline float add_product(float sum, Weights weights, thread const float (&x)[WIDTH], float) {
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) sum = fma(float(weights.pack.elements[i]), x[i], sum);
  return sum;
}

#else

#include "../quantize/levels.h"

using Stored = Pack<uint, WIDTH / kLevelsInWord>;

struct Weights {
  Stored pack;
  T scale;
  T offset;
};

inline Weights load_weights(const device Stored* values, const device T* scales, const device T* offsets, long pack) {
  const ulong group = ulong(pack) / (GROUP / WIDTH);
  return {values[pack], scales[group], offsets[group]};
}

// What depends on `x` alone is computed once for all the rows, as this is inlined.
inline float add_product(float sum, Weights weights, thread const float (&x)[WIDTH], float one) {
  float2 totals = 0;
  float product = 0;
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) {
    totals[i % 2] += x[i];
    const float term = term_of(weights.pack.elements[i / kLevelsInWord], i % kLevelsInWord, one);
    product = fma(x[i] * unit_of(i), term, product);
  }
  if (kKeepsOffset) product -= fma(totals[0], unit_of(0), totals[1] * unit_of(1));
  return fma(float(weights.scale), product, fma(float(weights.offset), totals[0] + totals[1], sum));
}

#endif

struct Matrix {
  const device Stored* values;
  const device T* scales;
  const device T* offsets;
};

// What a thread takes in one round.
struct Share {
  Weights weights[LOADS][ROWS];
  Pack<float, WIDTH> norm[LOADS];
};

// Past the end of a row, a thread loads the last pack again: a branch would hold back its later loads.
inline int pack_of(int first, int load, uint t) {
  const int pack = first + load * THREADS + int(t);
  return kPacks % (LOADS * THREADS) == 0 ? pack : min(pack, kPacks - 1);
}

inline Share load_share(Matrix matrix, Matrix up, const device Pack<float, WIDTH>* norm, int top, int first, uint t) {
  Share share = {};
#pragma unroll
  for (int i = 0; i < LOADS; ++i) {
    const int pack = pack_of(first, i, t);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const Matrix from = r < kResults ? matrix : up;
      share.weights[i][r] =
          load_weights(from.values, from.scales, from.offsets, (long(top) * kPacks + pack) + r % kResults * kPacks);
    }
    if (NORM) share.norm[i] = norm[pack];
  }
  return share;
}

kernel void matvec(constant Sizes& sizes, const device Stored* values, const device T* scales, const device T* offsets,
                   const device T* bias, const device Stored* up_values, const device T* up_scales,
                   const device T* up_offsets, const device T* up_bias, const device Pack<float, WIDTH>* norm,
                   const device Pack<IN, WIDTH>* input, device OUT* output, uint group [[threadgroup_position_in_grid]],
                   uint t [[thread_index_in_threadgroup]]) {
  threadgroup float partial_sums[THREADS / 32][ROWS * VECTORS];
  threadgroup float partial_squares[THREADS / 32][VECTORS];
  let_next_kernel_start();

  // Groups that share rows are neighbours, so that one trip to memory serves them.
  const uint sets = VECTORS == 1 ? 1 : uint(sizes.vectors + VECTORS - 1) / VECTORS;
  const int top = int(group / sets) * kResults;
  const int first_vector = int(group % sets) * VECTORS;
  const Matrix matrix = {values, scales, offsets};
  const Matrix up = {up_values, up_scales, up_offsets};
  Share share = load_share(matrix, up, norm, top, 0, t);

  // The result that this thread finishes.
  const uint own_row = t % kResults;
  const uint own_vector = t / kResults;
  const int row = top + int(own_row);
  const bool finishes = own_vector < VECTORS && row < sizes.rows && first_vector + int(own_vector) < sizes.vectors;
  device OUT* result = output + long(first_vector + int(own_vector)) * sizes.rows + row;
  const float added = BIAS && finishes ? float(bias[row]) : 0;
  const float up_added = BIAS && GATED && finishes ? float(up_bias[row]) : 0;

  wait_for_earlier_kernels();
  const float residual = ACCUMULATES && finishes ? float(*result) : 0;

  // The norm's factor is the same for a whole vector, so it is applied to the sums.
  float sums[VECTORS * ROWS] = {};
  float squares[VECTORS] = {};
#pragma unroll 1
  for (int first = 0; first < kPacks; first += LOADS * THREADS) {
    if (first != 0) share = load_share(matrix, up, norm, top, first, t);
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
      const int pack = pack_of(first, i, t);
      const bool is_repeat = pack != first + i * THREADS + int(t);
#pragma unroll
      for (int v = 0; v < VECTORS; ++v) {
        const Pack<IN, WIDTH> loaded = input[long(min(first_vector + v, sizes.vectors - 1)) * kPacks + pack];
        float x[WIDTH];
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) {
          x[j] = is_repeat ? 0 : float(loaded.elements[j]);
          squares[v] = fma(x[j], x[j], squares[v]);
          if (NORM) x[j] *= share.norm[i].elements[j];
        }
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
          sums[v * ROWS + r] = add_product(sums[v * ROWS + r], share.weights[i][r], x, sizes.one);
        }
      }
    }
  }

  const uint index = sum_each_over_lanes(sums, t);
  if (t % (32 / (ROWS * VECTORS)) == 0) partial_sums[t / 32][index] = sums[0];
  if (NORM) {
    const uint vector = sum_each_over_lanes(squares, t);
    if (t % (32 / VECTORS) == 0) partial_squares[t / 32][vector] = squares[0];
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (!finishes) return;

  float sum = 0, up_sum = 0, square = 0;
#pragma unroll
  for (int simd = 0; simd < THREADS / 32; ++simd) {
    sum += partial_sums[simd][own_vector * ROWS + own_row];
    if (GATED) up_sum += partial_sums[simd][own_vector * ROWS + kResults + own_row];
    if (NORM) square += partial_squares[simd][own_vector];
  }
  const float factor = NORM ? rsqrt(square * (1.0F / COLUMNS) + sizes.epsilon) : 1;
  const float value = fma(sum, factor, added);
  *result = OUT(GATED ? activate(ACTIVATION, value) * fma(up_sum, factor, up_added) : value + residual);
}
