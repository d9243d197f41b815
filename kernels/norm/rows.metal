// Softmax and the normalisations along dense rows. `normalize_rows` reads each row once. Rows that are too long for it,
// or that share their statistics, are cut into segments for `summarize_rows`, merge.metal and `map_rows`.
//
// The macros are those of summary.h and row_share.h, and:
//
//   SEGMENTS  that each team takes. More than 1 only if TEAM is 32 or less
//   AFFINE    what a weight belongs to: BY_ELEMENT of a row, BY_ROW, or BY_PLANE within a row
//   ALIGNED   whether each pack has a pack of weights (BY_ELEMENT), or lies in one plane (BY_PLANE). If not, it lies in
//             at most two
#include "lane_division.h"
#include "row_share.h"

#define BY_ELEMENT 0
#define BY_ROW 1
#define BY_PLANE 2

#ifndef SEGMENTS
#define SEGMENTS 1
#define AFFINE BY_ELEMENT
#define ALIGNED 1
#endif

struct Rows {
  long segments;
  long length;
  long segment_length;
  Divisor segments_in_row;
  // Row r has the summary r % slices, and its channels start at (r % groups) * planes.
  Divisor slices;
  Divisor groups;
  long planes;
  Divisor plane;
  float epsilon;
  uint zero;
};

struct Place {
  Index group;
  uint simd;
  uint lane;
};

template <bool IsWholeRow>
inline Segment segment_of(constant Rows& rows, Place place, int turn) {
  const uint thread_index = (place.simd * 32) + place.lane;
  const uint team = TEAM >= 32 ? place.simd / max(TEAM / 32, 1) : thread_index / TEAM;
  const Index length = TEAM == 1 ? PACKS * WIDTH : Index(rows.length);

  Segment segment;
  segment.member = int(TEAM == 32 ? place.lane : thread_index % TEAM);
  segment.number = (((place.group * SEGMENTS) + turn) * (THREADS / TEAM)) + Index(team);
  segment.row = segment.number;
  segment.start = 0;
  segment.size = int(length);
  if (!IsWholeRow && TEAM > 1) {
    segment.start = lane_split(segment.row, rows.segments_in_row) * Index(rows.segment_length);
    segment.size = int(min(length - segment.start, Index(rows.segment_length)));
  }
  if (segment.number >= Index(rows.segments)) segment.size = 0;
  segment.offset = (segment.row * length) + segment.start;
  segment.head = RAGGED ? min(int(-segment.offset & (WIDTH - 1)), segment.size) : 0;
  segment.packs = IS_ROLLED ? segment.size & -TEAM : int(uint(segment.size - segment.head) / WIDTH);
  return segment;
}

template <int Width>
inline Pack<float, Width> load_weights(device const W* weights) {
  constexpr int kStep = !ALIGNED ? 1 : (Width * sizeof(W) > 16 ? Width / 2 : Width);
  Pack<float, Width> values;
#pragma unroll
  for (int first = 0; first < Width; first += kStep) {
    const Pack<W, kStep> pack = *reinterpret_cast<device const Pack<W, kStep>*>(weights + first);
#pragma unroll
    for (int i = 0; i < kStep; ++i) values.elements[first + i] = float(pack.elements[i]);
  }
  return values;
}

// Maps the elements from `first + lane` in a row. `weight` and `bias` start at the row's first channel.
template <int Width>
inline Pack<float, Width> mapped(Pack<float, Width> values, Map map, Index first, int lane, constant Rows& rows,
                                 device const W* weight, device const W* bias) {
  const Index at = first + lane;
  // On the CPU, all the lanes look up their planes together, unless those are narrower than they.
  if (AFFINE == BY_PLANE && IS_ROLLED && rows.plane.value < TEAM) {
    return {{for_channel(map, weight, bias, lane_quotient(at, rows.plane))(values.elements[0])}};
  }
  if (AFFINE == BY_PLANE) {
    constexpr int kSpan = IS_ROLLED ? TEAM : Width;
    Index plane = first;
    const Index left = Index(rows.plane.value) - lane_split(plane, rows.plane);
    const Map one = for_channel(map, weight, bias, plane);
    const Map next = ALIGNED || kSpan == 1 ? one : for_channel(map, weight, bias, plane + Index(left < kSpan));
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      const bool is_next = lane + i >= left;
      const Map own = {map.center, is_next ? next.scale : one.scale, is_next ? next.offset : one.offset};
      values.elements[i] = own(values.elements[i]);
    }
    return values;
  }

  constexpr bool kScales = AFFINE == BY_ELEMENT && HAS_WEIGHT;
  constexpr bool kShifts = AFFINE == BY_ELEMENT && HAS_BIAS;
  const Pack<float, Width> factors = kScales ? load_weights<Width>(weight + at) : values;
  const Pack<float, Width> terms = kShifts ? load_weights<Width>(bias + at) : values;
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    values.elements[i] =
        fma(map(values.elements[i]), kScales ? factors.elements[i] : 1.0f, kShifts ? terms.elements[i] : -0.0f);
  }
  return values;
}

template <bool HoldsExponentials>
inline void write(thread const Share& share, Segment segment, Summary summary, constant Rows& rows,
                  device const W* weight, device const W* bias, device U* y) {
  Map map = map_of(summary, rows.epsilon);
  // The positions of `lead` are the same for all the lanes on the CPU.
  const int lane = IS_ROLLED ? segment.member : 0;
  Segment lead = segment;
  if (IS_ROLLED) lead.member = 0;
  if (AFFINE != BY_ELEMENT) {
    Index row = segment.row;
    const Index channel = lane_split(row, rows.groups) * Index(rows.planes);
    if (HAS_WEIGHT) weight += channel;
    if (HAS_BIAS) bias += channel;
    if (AFFINE == BY_ROW) map = for_channel(map, weight, bias, 0);
  }
  EACH_PACK(k, segment) {
    if (!segment.has_pack(k)) continue;
    Values values = HoldsExponentials ? values_of(share.packs[k]) : share.values(segment, k);
    if (HoldsExponentials) {
#pragma unroll
      for (int i = 0; i < WIDTH; ++i) values.elements[i] *= map.scale;
    } else {
      values = mapped(values, map, lead.start + lead.pack_at(k), lane, rows, weight, bias);
    }
    store(y + (segment.offset + segment.pack_at(k)), values);
  }
  if (IS_ROLLED) simdgroup_barrier(mem_flags::mem_device);
  if (segment.visits_edge()) {
    const Pack<float, 1> edge = {{share.edge}};
    store(y + (segment.offset + segment.edge_at()),
          mapped(edge, map, lead.start + lead.edge_at(), lane, rows, weight, bias));
  }
}

#define EACH_TURN(turn) _Pragma("unroll") for (int turn = 0; turn < SEGMENTS; ++turn)

[[max_total_threads_per_threadgroup(THREADS)]]
kernel void normalize_rows(device const T* x, device const W* weight, device const W* bias, device U* y,
                           constant Rows& rows, uint3 group [[threadgroup_position_in_grid]],
                           uint simd [[simdgroup_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
  threadgroup float slots[MEETING_SLOTS];
  const Place place = {flat_group(group), simd, lane};
  Held packs[SEGMENTS][PACKS];
  Share shares[SEGMENTS];
  EACH_TURN(turn) load(shares[turn], packs[turn], segment_of<true>(rows, place, turn), x);
  EACH_TURN(turn) {
    const Segment segment = segment_of<true>(rows, place, turn);
    const Summary summary = summarize(shares[turn], segment, {slots, simd}, rows.zero);
    write<KEEPS_EXPONENTIALS>(shares[turn], segment, summary, rows, weight, bias, y);
  }
}

[[max_total_threads_per_threadgroup(THREADS)]]
kernel void summarize_rows(device const T* x, device Summary* summaries, constant Rows& rows,
                           uint3 group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
                           uint lane [[thread_index_in_simdgroup]]) {
  threadgroup float slots[MEETING_SLOTS];
  const Place place = {flat_group(group), simd, lane};
  Held packs[SEGMENTS][PACKS];
  Share shares[SEGMENTS];
  EACH_TURN(turn) load(shares[turn], packs[turn], segment_of<false>(rows, place, turn), x);
  EACH_TURN(turn) {
    const Segment segment = segment_of<false>(rows, place, turn);
    const Summary summary = summarize(shares[turn], segment, {slots, simd}, rows.zero);
    if (segment.member == 0 && segment.size > 0) summaries[segment.number] = summary;
  }
}

[[max_total_threads_per_threadgroup(THREADS)]]
kernel void map_rows(device const T* x, device const W* weight, device const W* bias, device U* y, constant Rows& rows,
                     device const STORED* summaries, device const STORED* variances,
                     uint3 group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
                     uint lane [[thread_index_in_simdgroup]]) {
  // A GPU goes backwards, to start with what `summarize_rows` has left in the cache.
  const Index last = Index(rows.segments - 1) / (SEGMENTS * (THREADS / TEAM));
  if (flat_group(group) > last) return;
  const Place place = {ON_CPU ? flat_group(group) : last - flat_group(group), simd, lane};
  Held packs[SEGMENTS][PACKS];
  Share shares[SEGMENTS];
  Summary found[SEGMENTS];
  EACH_TURN(turn) {
    const Segment segment = segment_of<false>(rows, place, turn);
    Index row = segment.row;
    found[turn] = summary_at(summaries, variances, lane_split(row, rows.slices));
    load(shares[turn], packs[turn], segment, x);
  }
  EACH_TURN(turn) write<false>(shares[turn], segment_of<false>(rows, place, turn), found[turn], rows, weight, bias, y);
}
