// Reduces dense rows. A team takes one span of one row. Besides the macros of reducers.h:
//
//   LANES   threads in a team. The first span of a row has at least as many whole packs
//   WIDTH   elements in a pack
//   UNROLL  packs that a thread loads at once
//   PEEL    whether a span can start or end between two packs
#include "reducers.h"

using Packed = Pack<Element, WIDTH>;

kernel void reduce_rows(PASS_BUFFERS, THREAD_POSITION) {
  const Team<LANES> team(group, simd, lane);
  const Index spans = Index(pass.outer * pass.splits.value);
  const Index weight = Index(pass.weight);

  // Other spare teams repeat the last span, as they must reach the shuffles or the barrier.
  if (LANES == 32 && team.number >= spans) return;
  Index row = min(team.number, spans - 1);
  const Index begin = LAST ? 0 : split_off(row, pass.splits) * Index(pass.span);
  const Index length = min(Index(pass.span), Index(pass.length) - begin);
  const Index start = (row * Index(pass.outer_stride)) + begin;
  const Index head = PEEL ? min(-start & (WIDTH - 1), length) : 0;
  const Index packs = (length - head) / WIDTH;
  device const Packed* body = reinterpret_cast<device const Packed*>(input + start + head);

  State state = empty_state();
  Index next = 0;
  for (; next + (UNROLL * LANES) <= packs; next += UNROLL * LANES) {
    Packed batch[UNROLL];
#pragma unroll
    for (int i = 0; i < UNROLL; ++i) batch[i] = (body + next)[(i * LANES) + team.member];
    const Index first = begin + head + ((next + team.member) * WIDTH);
    state = combine(state, state_of(batch, first, LANES * WIDTH, weight, parameter));
  }

  // The last loads are moved back to end with the span. So none needs a mask, and a GPU has them all in flight.
  if (next < packs) {
    UNROLL_ON_GPU
    for (int i = 0; i < UNROLL; ++i) {
      const Index wanted = next + (i * LANES);
      if (ON_CPU && wanted >= packs) break;
      const Index pack = min(wanted, packs - LANES) + team.member;
      const Packed batch[1] = {body[pack]};
      const State more = combine(state, state_of(batch, begin + head + (pack * WIDTH), 0, weight, parameter));
      state = pack >= wanted ? more : state;
    }
  }

  if (PEEL) {
    for (Index i = team.member; i < length - (packs * WIDTH); i += LANES) {
      const Index step = i < head ? i : i + (packs * WIDTH);
      const Pack<Element, 1> batch[1] = {{{input[start + step]}}};
      state = combine(state, state_of(batch, begin + step, 0, weight, parameter));
    }
  }

  state = combine_lanes<1, LANES>(state);
#if LANES > 32
  threadgroup State partial[THREADS / 32];
  if (lane == 0) partial[simd] = state;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (team.member >= 32) return;
  state = combine_lanes<1, LANES / 32>(partial[simd + (lane % (LANES / 32))]);
#endif
  if (team.member == 0 && team.number < spans) STORE(team.number, state);
}
