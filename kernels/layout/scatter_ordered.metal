// Duplicate indices can meet only within one line along the indexed axis, so a thread takes whole lines, in order.
// The walk leaves that axis out. The macros are those of scatter.h.
#include "scatter.h"

kernel void scatter_ordered(device A* output, const device T* source, const device I* indices, device uint* counts,
                            constant Walk& walk, constant Indexed& indexed, constant A& alpha, device BadIndex& note,
                            constant uint& site, uint3 group [[threadgroup_position_in_grid]],
                            uint simd [[simdgroup_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
  const Walker walker(group, simd, lane);
  if (!walker.place(walk, 0).exists) return;
  for (Index j = 0; j < Index(indexed.length); ++j) {
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
      const Place place = walker.place(walk, i);
      if (i > 0 && !place.exists) continue;
      const I chosen = indices[offset_in(walk, 2, place) + (j * Index(indexed.index_stride))];
      if (ulong(chosen) >= ulong(indexed.extent)) {
        report_bad_index(note, site, chosen, indexed.extent);
        continue;
      }
      const Index slot = offset_in(walk, 0, place) + (Index(chosen) * Index(indexed.stride));
      const A value = contribution(source[offset_in(walk, 1, place) + (j * Index(indexed.source_stride))], alpha);
      output[slot] = REDUCE == Reduce::assign ? value : combine<REDUCE>(output[slot], value);
      if (REDUCE == Reduce::mean) ++counts[slot];
    }
  }
}
