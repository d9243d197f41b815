// A team of threads holds a segment of a row in registers, and summarises it.
//
//   TEAM     threads that share a segment: a power of two. If it is 1, rows have exactly PACKS packs
//   PACKS    that each thread holds, at most
//   WIDTH    elements in a pack
//   RAGGED   whether segments start and end between packs. Each element at those edges goes to one thread
//   COMPACT  whether packs of eight 16-bit elements are held as they came, in half the registers
#pragma once

#include "load_if.h"
#include "summary.h"

#ifndef TEAM
#define TEAM THREADS
#define PACKS 2
#define WIDTH 8
#define RAGGED 0
#define COMPACT 0
#endif

// On the CPU, masks are slow and the cache is near. So a team reads its segment anew in each pass, in whole vectors:
// the edge is the last 32 elements, of which only those count that no pack has.
#define IS_ROLLED (ON_CPU && TEAM > 1)
#if IS_ROLLED
#define EACH_PACK(k, segment) for (int k = 0; k * TEAM < (segment).packs; ++k)
#else
#define EACH_PACK(k, segment) _Pragma("unroll") for (int k = 0; k < PACKS; ++k)
#endif

// One thread's view of a segment. One past the last has no elements.
struct Segment {
  Index number;
  Index row;
  // Of its first element: in the row, and in the array.
  Index start;
  Index offset;
  int size;
  // The elements before the first whole pack.
  int head;
  int packs;
  // The thread's place in the team.
  int member;

  bool has_pack(int k) const { return IS_ROLLED || (k * TEAM) + member < packs; }
  int pack_at(int k) const { return head + (((k * TEAM) + member) * WIDTH); }
#if IS_ROLLED
  int edge_at() const { return size - TEAM + member; }
  bool visits_edge() const { return packs < size; }
  bool has_edge() const { return edge_at() >= packs; }
#else
  int edge_at() const { return member < head ? member : member + (packs * WIDTH); }
  bool visits_edge() const { return RAGGED && edge_at() < size; }
  bool has_edge() const { return visits_edge(); }
#endif
};

using Values = Pack<float, WIDTH>;

#if COMPACT
using Held = uint4;
inline Held hold(bool is_wanted, device const T* x, Index at) { return load_if<uint4>(is_wanted, x, at); }
inline Values values_of(Held held) {
  Values values;
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) values.elements[i] = float(as_type<vec<T, 2>>(held[i / 2])[i % 2]);
  return values;
}
#else
using Held = Values;
inline Held hold(bool is_wanted, device const T* x, Index at) {
  return as_floats(load_if<Pack<T, WIDTH>>(is_wanted, x, at));
}
inline Values values_of(Held held) { return held; }
#endif

struct Share {
  // They lie apart, so that the CPU keeps the rest in registers.
  thread Held* packs;
  float edge;
  device const T* x;

  Values values(Segment segment, int k) const {
    return values_of(IS_ROLLED ? hold(true, x, segment.offset + segment.pack_at(k)) : packs[k]);
  }
};

// `packs` has room for PACKS.
inline void load(thread Share& share, thread Held* packs, Segment segment, device const T* x) {
  share.packs = packs;
  share.x = x;
  if (!IS_ROLLED) {
    EACH_PACK(k, segment) share.packs[k] = hold(segment.has_pack(k), x, segment.offset + segment.pack_at(k));
  }
  if (RAGGED || IS_ROLLED) share.edge = float(load_if<T>(segment.visits_edge(), x, segment.offset + segment.edge_at()));
}

// Adds a zero that the compiler cannot see, which stops it keeping one pass's floats for the next.
inline void forget_floats(thread Share& share, uint zero) {
#if COMPACT
#pragma unroll
  for (int k = 0; k < PACKS; ++k) share.packs[k] += zero;
#endif
}

// Where the SIMD groups of a team meet. Each reduction has its own slots, so none is overwritten while it is read.
struct Meeting {
  threadgroup float* slots;
  uint simd;

  template <bool IsMax>
  void post(int reduction, thread float& value) const {
    if (TEAM >= 32) value = IsMax ? simd_max(value) : simd_sum(value);
    if (TEAM > 32 && simd_is_first()) slots[(reduction * 32) + simd] = value;
  }

  void wait() const {
    if (TEAM > 32) threadgroup_barrier(mem_flags::mem_threadgroup);
  }

  template <bool IsMax>
  float collect(int reduction, float value, int member) const {
    constexpr int kParts = TEAM < 32 ? TEAM : TEAM / 32;
    if (TEAM > 32) value = slots[(reduction * 32) + (simd / kParts * kParts) + (member % kParts)];
#pragma unroll
    for (int distance = kParts / 2; distance > 0; distance /= 2) {
      const float other = simd_shuffle_xor(value, ushort(distance));
      value = IsMax ? max(value, other) : value + other;
    }
    return value;
  }

  template <bool IsMax>
  float reduce(int reduction, float value, int member) const {
    post<IsMax>(reduction, value);
    wait();
    return collect<IsMax>(reduction, value, member);
  }
};

#define MEETING_SLOTS (TEAM > 32 ? 96 : 1)
// Whether `summarize` leaves exp(x - maximum) in the share.
#define KEEPS_EXPONENTIALS (KIND == SOFTMAX && !COMPACT)

inline Summary summarize_softmax(thread Share& share, Segment segment, Meeting meeting, uint zero) {
  float top = segment.has_edge() ? max(share.edge, -MAXFLOAT) : -MAXFLOAT;
  EACH_PACK(k, segment) {
    const Values values = share.values(segment, k);
    float highest = values.elements[0];
#pragma unroll
    for (int i = 1; i < WIDTH; ++i) highest = max(highest, values.elements[i]);
    // A NaN is passed over here, and spoils the sum.
    top = segment.has_pack(k) && highest > top ? highest : top;
  }
  top = meeting.reduce<true>(0, top, segment.member);
  forget_floats(share, zero);

  float sum = 0;
  float peaks = 0;
  if (segment.visits_edge()) add_term(segment.has_edge() ? share.edge - top : -INFINITY, sum, peaks);
  EACH_PACK(k, segment) {
    Values values = share.values(segment, k);
    float part = -0.0f;
    float part_peaks = 0;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) values.elements[i] = add_term(values.elements[i] - top, part, part_peaks);
    sum += segment.has_pack(k) ? part : 0.0f;
    peaks += segment.has_pack(k) ? part_peaks : 0.0f;
#if KEEPS_EXPONENTIALS
    share.packs[k] = values;
#endif
  }
  if (!kCountsPeaks) return {top, 0, meeting.reduce<false>(1, sum, segment.member), 0};
  meeting.post<false>(1, sum);
  meeting.post<false>(2, peaks);
  meeting.wait();
  return {top, 0, meeting.collect<false>(1, sum, segment.member), meeting.collect<false>(2, peaks, segment.member)};
}

inline float rough_mean(thread const Share& share, Segment segment, Meeting meeting) {
  float sum = segment.has_edge() ? share.edge : 0.0f;
  EACH_PACK(k, segment) {
    const Values values = share.values(segment, k);
    float part = -0.0f;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) part += values.elements[i];
    sum += segment.has_pack(k) ? part : 0.0f;
  }
  return fast::divide(meeting.reduce<false>(0, sum, segment.member), float(max(segment.size, 1)));
}

inline Summary summarize_moments(thread Share& share, Segment segment, Meeting meeting, uint zero) {
  const float center = KIND == RMS ? 0.0f : rough_mean(share, segment, meeting);
  if (KIND != RMS) forget_floats(share, zero);

  float distances = segment.has_edge() ? share.edge - center : 0.0f;
  float squares = distances * distances;
  EACH_PACK(k, segment) {
    const Values values = share.values(segment, k);
    float part = -0.0f;
    float part_squares = -0.0f;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) {
      const float distance = values.elements[i] - center;
      part += distance;
      part_squares = fma(distance, distance, part_squares);
    }
    distances += segment.has_pack(k) ? part : 0.0f;
    squares += segment.has_pack(k) ? part_squares : 0.0f;
  }
  if (KIND == RMS) return {0, 0, meeting.reduce<false>(1, squares, segment.member), float(segment.size)};
  meeting.post<false>(1, distances);
  meeting.post<false>(2, squares);
  meeting.wait();
  return moments(center, meeting.collect<false>(1, distances, segment.member),
                 meeting.collect<false>(2, squares, segment.member), float(segment.size));
}

// Every thread of the team gets the result.
inline Summary summarize(thread Share& share, Segment segment, Meeting meeting, uint zero) {
  const Summary summary =
      IS_SOFTMAX ? summarize_softmax(share, segment, meeting, zero) : summarize_moments(share, segment, meeting, zero);
  forget_floats(share, zero);
  return summary;
}
