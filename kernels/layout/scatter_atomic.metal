// A thread for each index. The macros are those of scatter.h. Metal's atomics have 32 bits.
#include "scatter.h"

// Where a position's element goes, or -1.
inline Index slot_of(Place place, const device I* indices, constant Walk& walk, constant Indexed& indexed,
                     device BadIndex& note, uint site) {
  if (!place.exists) return -1;
  const I chosen = indices[offset_in(walk, 2, place)];
  if (ulong(chosen) < ulong(indexed.extent)) return offset_in(walk, 0, place) + (Index(chosen) * Index(indexed.stride));
  report_bad_index(note, site, chosen, indexed.extent);
  return -1;
}

template <Reduce How, typename Value>
void combine_atomically(device Value* slot, Value value) {
  constexpr bool kAdds = How == Reduce::sum || How == Reduce::mean;
  device atomic_uint* words = reinterpret_cast<device atomic_uint*>(slot);
  if constexpr (sizeof(Value) == 8 && kAdds && is_same_v<Value, ulong>) {
    // Each carry out of the low word is seen by exactly one thread.
    const uint low = uint(value);
    const uint carry = atomic_fetch_add_explicit(words, low, memory_order_relaxed) + low < low;
    const uint high = uint(value >> 32) + carry;
    if (high != 0) atomic_fetch_add_explicit(words + 1, high, memory_order_relaxed);
  } else if constexpr (sizeof(Value) == 4 && kAdds) {
    atomic_fetch_add_explicit(reinterpret_cast<device atomic<Value>*>(slot), value, memory_order_relaxed);
  } else if constexpr (sizeof(Value) == 4) {
    // Bits are compared, as a NaN would never equal itself.
    uint held = atomic_load_explicit(words, memory_order_relaxed);
    for (bool done = false; !done;) {
      const uint wanted = as_type<uint>(combine<How>(as_type<Value>(held), value));
      done = wanted == held ||
             atomic_compare_exchange_weak_explicit(words, &held, wanted, memory_order_relaxed, memory_order_relaxed);
    }
  }
}

// To assign, `counts` holds what `scatter_claim` left.
kernel void scatter_atomic(device A* output, const device T* source, const device I* indices, device uint* counts,
                           constant Walk& walk, constant Indexed& indexed, constant A& alpha, device BadIndex& note,
                           constant uint& site, uint3 group [[threadgroup_position_in_grid]],
                           uint simd [[simdgroup_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
  const Place place = Walker(group, simd, lane).place(walk, 0);
  if (!place.exists) return;
  const A value = contribution(source[offset_in(walk, 1, place)], alpha);
  const Index slot = slot_of(place, indices, walk, indexed, note, site);
  if (slot < 0) return;
  if (REDUCE == Reduce::assign) {
    if (counts[slot] == uint(offset_in(walk, 3, place))) output[slot] = value;
    return;
  }
  combine_atomically<REDUCE>(output + slot, value);
  if (REDUCE == Reduce::mean) combine_atomically<Reduce::sum>(counts + slot, 1U);
}

// Leaves in each slot the last position that names it, so that one thread alone assigns to it.
kernel void scatter_claim(device atomic_uint* claims, const device I* indices, constant Walk& walk,
                          constant Indexed& indexed, device BadIndex& note, constant uint& site,
                          uint3 group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
                          uint lane [[thread_index_in_simdgroup]]) {
  const Place place = Walker(group, simd, lane).place(walk, 0);
  const Index slot = slot_of(place, indices, walk, indexed, note, site);
  if (slot >= 0) atomic_fetch_max_explicit(claims + slot, uint(offset_in(walk, 3, place)), memory_order_relaxed);
}
