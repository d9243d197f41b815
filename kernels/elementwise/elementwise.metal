// Every element-wise op: one function of functions.h, on up to four arrays that are broadcast together.
//
//   RESULT             an element of the output, from the arrays' elements a, b, c and d, and from `numbers`
//   OUT, NUMBER        the types of the output and of the numbers
//   A, A_ACCESS, ...   each array's type, and how it lies
//
// walk.h and tile.h describe the other macros.

#ifndef RESULT
#define RESULT half(op::add_scaled(float(a), float(b), numbers[0]))
#define OUT half
#define NUMBER float
#define A half
#define A_ACCESS kFlat
#define B half
#define B_ACCESS kRow
#define C half
#define C_ACCESS kUnused
#define D half
#define D_ACCESS kUnused
#define ARRAYS 4
#define RANK 2
#define WIDTH 8
#define STEPS 1
#endif

#include "functions.h"
#include "tile.h"

struct Numbers {
  NUMBER values[8];
};

inline OUT compute(A a, B b, C c, D d, constant NUMBER* numbers) { return RESULT; }

kernel void elementwise(const device A* a_array, const device B* b_array, const device C* c_array,
                        const device D* d_array, device OUT* output, constant Walk& walk, constant Numbers& numbers,
                        uint3 group [[threadgroup_position_in_grid]],
                        uint thread_index [[thread_index_in_threadgroup]]) {
  for (int step = 0; step < STEPS && tile_start(group, step) < Index(walk.size); ++step) {
    const Share share = share_of(walk, tile_start(group, step), thread_index);
    Values<A> a;
    Values<B> b;
    Values<C> c;
    Values<D> d;
    // One branch for all the arrays keeps their loads in flight together.
    if (share.is_run) {
      a = load_run<0, A_ACCESS>(a_array, walk, share);
      b = load_run<1, B_ACCESS>(b_array, walk, share);
      c = load_run<2, C_ACCESS>(c_array, walk, share);
      d = load_run<3, D_ACCESS>(d_array, walk, share);
    } else {
      a = load_each<0, A_ACCESS>(a_array, walk, share);
      b = load_each<1, B_ACCESS>(b_array, walk, share);
      c = load_each<2, C_ACCESS>(c_array, walk, share);
      d = load_each<3, D_ACCESS>(d_array, walk, share);
    }

    Values<OUT> results;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) results.at[i] = compute(a.at[i], b.at[i], c.at[i], d.at[i], numbers.values);
    store(output, share, results);
  }
}
