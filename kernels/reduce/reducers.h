// What a reduction computes. A pass reads the middle axis of [outer, length, inner], and leaves either results or
// states for another pass. src/ops/reduce/passes.h is the host's side.
//
//   T, OUT    the types of the input and of the result
//   VALUE     the type that is computed in
//   POSITION  the type of an index in a state
//   MAP       what is done to each element first
//   FOLD      how they are combined
//   FINISH    what is done to the last state
//   FIRST     whether the pass reads elements, and not states
//   LAST      whether it writes results
#pragma once

#include "lanes.h"

#define MAP_NONE 0
#define MAP_ABS 1
#define MAP_SQUARE 2
#define MAP_NONZERO 3
#define MAP_POWER 4

#define FOLD_SUM 0
#define FOLD_PRODUCT 1
#define FOLD_MAX 2
#define FOLD_MIN 3
#define FOLD_ARGMAX 4
#define FOLD_ARGMIN 5
#define FOLD_MOMENTS 6

#define FINISH_NONE 0
#define FINISH_DIVIDE 1
#define FINISH_SQRT 2
#define FINISH_DIVIDE_SQRT 3
#define FINISH_ROOT 4
#define FINISH_INDEX 5
#define FINISH_VALUE_AND_INDEX 6

#ifndef FOLD
#define T half
#define OUT half
#define VALUE float
#define POSITION int
#define MAP MAP_NONE
#define FOLD FOLD_SUM
#define FINISH FINISH_NONE
#define FIRST 1
#define LAST 1
#define WIDTH 8
#define UNROLL 4
#define LANES 8
#define ACROSS 32
#define PACKS 1
#define PEEL 1
#define TILE 8192
#endif

using Value = VALUE;

template <typename V>
bool is_nan(V value) {
  return value != value;
}

template <typename V>
V extreme(bool is_least) {
  if constexpr (is_integral_v<V>) {
    return is_least ? numeric_limits<V>::min() : numeric_limits<V>::max();
  } else {
    return V(is_least ? -INFINITY : INFINITY);
  }
}

// Each kind of state has `empty_state`, `combine`, `from_opposite_lane`, and `summarize`, which gives the state of a
// batch of values. Value `i` of the batch lies at `first + i / Width * stride + i % Width`.

#if FOLD == FOLD_ARGMAX || FOLD == FOLD_ARGMIN

struct alignas(2 * (sizeof(Value) > sizeof(POSITION) ? sizeof(Value) : sizeof(POSITION))) State {
  Value value;
  POSITION index;
};

// NaN beats every number.
inline bool beats(Value a, Value b) { return !(FOLD == FOLD_ARGMAX ? a <= b : a >= b) & !is_nan(b); }

inline State empty_state() { return {extreme<Value>(FOLD == FOLD_ARGMAX), numeric_limits<POSITION>::max()}; }

inline State combine(State a, State b) {
  const bool takes_b = beats(b.value, a.value) | (!beats(a.value, b.value) & (b.index < a.index));
  return {takes_b ? b.value : a.value, takes_b ? b.index : a.index};
}

inline State from_opposite_lane(State state, ushort mask) {
  return {from_opposite_lane(state.value, mask), from_opposite_lane(state.index, mask)};
}

template <int Width, int Count>
State summarize(thread Value (&values)[Count], POSITION first, POSITION stride, POSITION weight) {
  Value best = values[0];
  int which = 0;
#pragma unroll
  for (int i = 1; i < Count; ++i) {
    const bool is_better = beats(values[i], best);
    best = is_better ? values[i] : best;
    which = is_better ? i : which;
  }
  return {best, (first + (POSITION(uint(which) / Width) * stride) + POSITION(uint(which) % Width)) * weight};
}

inline State moved(State state, POSITION distance) {
  return {state.value, state.index == numeric_limits<POSITION>::max() ? state.index : state.index + distance};
}

#else

// NaN beats every number. Moments are sums.
inline Value join(Value a, Value b) {
  if (FOLD == FOLD_PRODUCT) return a * b;
  if (FOLD == FOLD_MAX || FOLD == FOLD_MIN) return ((FOLD == FOLD_MAX ? a > b : a < b) | is_nan(a)) ? a : b;
  return a + b;
}

template <int Count>
Value tree(thread Value (&values)[Count]) {
  Value parts[Count];
#pragma unroll
  for (int i = 0; i < Count; ++i) parts[i] = values[i];
#pragma unroll
  for (int i = 0; i + 1 < Count; ++i) {
    // Joins the two oldest parts, and queues the result behind the others.
    parts[i] = join(parts[(2 * i) % Count], parts[((2 * i) + 1) % Count]);
  }
  return parts[Count > 1 ? Count - 2 : 0];
}

#if FOLD == FOLD_MOMENTS

// The mean is kept as an offset from one of the elements, so that a large mean costs no digits.
struct alignas(16) State {
  Value count;
  Value origin;
  Value mean;
  Value squares;
};

inline State empty_state() { return {Value(0), Value(0), Value(0), Value(0)}; }

inline float share_of(float part, float whole) { return fast::divide(part, whole); }
template <typename V>
V share_of(V part, V whole) {
  return part / whole;
}

// Chan, Golub and LeVeque's update.
inline State combine(State a, State b) {
  const bool has_a = a.count != Value(0);
  const bool has_both = has_a & (b.count != Value(0));
  const Value count = a.count + b.count;
  const Value gap = has_both ? (b.origin - a.origin) + (b.mean - a.mean) : Value(0);
  const Value shift = has_both ? gap * share_of(b.count, count) : Value(0);
  return {count, has_a ? a.origin : b.origin, has_a ? a.mean + shift : b.mean,
          a.squares + b.squares + (gap * shift * a.count)};
}

inline State from_opposite_lane(State state, ushort mask) {
  return {from_opposite_lane(state.count, mask), from_opposite_lane(state.origin, mask),
          from_opposite_lane(state.mean, mask), from_opposite_lane(state.squares, mask)};
}

template <int Width, int Count>
State summarize(thread Value (&values)[Count], POSITION, POSITION, POSITION) {
  const Value origin = values[0];
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i] = values[i] - origin;
  const Value mean = tree(values) * Value(1.0F / Count);
  Value squares = Value(0);
#pragma unroll
  for (int i = 0; i < Count; ++i) squares = ((values[i] - mean) * (values[i] - mean)) + squares;
  return {Value(Count), origin, mean, squares};
}

#else

using State = Value;

inline State empty_state() {
  return FOLD == FOLD_SUM ? Value(0) : FOLD == FOLD_PRODUCT ? Value(1) : extreme<Value>(FOLD == FOLD_MAX);
}

inline State combine(State a, State b) { return join(a, b); }

template <int Width, int Count>
State summarize(thread Value (&values)[Count], POSITION, POSITION, POSITION) {
  return tree(values);
}

#endif

inline State moved(State state, POSITION) { return state; }

#endif

using Element = conditional_t<FIRST, T, State>;
using Result = conditional_t<LAST, OUT, State>;

// The buffers of every pass. `parameter` is the divisor, or the order of a norm.
#define PASS_BUFFERS                                                                                  \
  device const Element *input, device Result *output, INDICES_BUFFER constant Value &parameter, constant Pass &pass
#if LAST && FINISH == FINISH_VALUE_AND_INDEX
#define INDICES_BUFFER device long *indices,
#define STORE(at, state) (output[at] = OUT((state).value), indices[at] = (state).index)
#else
#define INDICES_BUFFER
#define STORE(at, state) (output[at] = finish(state, parameter))
#endif

template <typename E>
Value value_of(E element, Value parameter) {
#if MAP == MAP_NONZERO
  return Value(Accumulator<T>(element) != Accumulator<T>(0) ? 1 : 0);
#else
  const Value value = Value(Accumulator<T>(element));
#if MAP == MAP_ABS
  return abs(value);
#elif MAP == MAP_SQUARE
  return value * value;
#elif MAP == MAP_POWER
  return precise::pow(abs(value), parameter);
#else
  return value;
#endif
#endif
}

// The state of `Count` packs that lie `stride` steps apart, from step `first` on.
template <typename E, int Width, int Count>
State state_of(thread const Pack<E, Width> (&packs)[Count], Index first, Index stride, Index weight, Value parameter) {
#if FIRST
  Value values[Count * Width];
#pragma unroll
  for (int i = 0; i < Count * Width; ++i) values[i] = value_of(packs[i / Width].elements[i % Width], parameter);
  return summarize<Width>(values, POSITION(first), POSITION(stride), POSITION(weight));
#else
  State state = moved(packs[0].elements[0], POSITION(first) * POSITION(weight));
#pragma unroll
  for (int i = 1; i < Count * Width; ++i) {
    const POSITION step = POSITION(first + (i / Width * stride) + (i % Width));
    state = combine(state, moved(packs[i / Width].elements[i % Width], step * POSITION(weight)));
  }
  return state;
#endif
}

#if !LAST
inline Result finish(State state, Value) { return state; }
#elif FINISH == FINISH_INDEX
inline Result finish(State state, Value) { return state.index; }
#elif FINISH != FINISH_VALUE_AND_INDEX
inline Result finish(State state, Value parameter) {
#if FOLD == FOLD_MOMENTS
  Value value = state.squares;
#else
  Value value = state;
#endif
#if FINISH == FINISH_DIVIDE || FINISH == FINISH_DIVIDE_SQRT
  value = value / parameter;
#endif
#if FINISH == FINISH_SQRT || FINISH == FINISH_DIVIDE_SQRT
  value = precise::sqrt(value);
#elif FINISH == FINISH_ROOT
  value = precise::pow(value, Value(1) / parameter);
#endif
  return OUT(value);
}
#endif

// Combines the states of the lanes whose numbers differ only in the bits from `Low` up to `High`.
template <int Low, int High>
State combine_lanes(State state) {
#pragma unroll
  for (int mask = (High < 32 ? High : 32) / 2; mask >= Low; mask /= 2) {
    state = combine(state, from_opposite_lane(state, ushort(mask)));
  }
  return state;
}
