// Sorts rows of up to LANES * ITEMS elements, each by a team of LANES threads, with Batcher's network. A key is joined
// to its place, so no two are equal and the sort is stable. The other macros are those of keys.h.
#include "keys.h"

template <int KeyBytes>
struct BasicEntry {
  using Word = conditional_t<KeyBytes == 4, ulong, uint>;
  static constexpr constant int kShift = 4 * sizeof(Word);

  static BasicEntry of(Key key, int place) { return {(Word(key) << kShift) | Word(place)}; }
  Key key() const { return Key(word >> kShift); }
  int place() const { return int(word & 0xFFFF); }
  bool precedes(BasicEntry other) const { return word < other.word; }
  BasicEntry opposite(ushort mask) const { return {from_opposite_lane(word, mask)}; }

  Word word;
};

template <>
struct BasicEntry<8> {
  static BasicEntry of(ulong key, int place) { return {key, place}; }
  ulong key() const { return word; }
  int place() const { return index; }
  bool precedes(BasicEntry other) const { return (word < other.word) | ((word == other.word) & (index < other.index)); }
  BasicEntry opposite(ushort mask) const { return {from_opposite_lane(word, mask), from_opposite_lane(index, mask)}; }

  ulong word;
  int index;
};

using Entry = BasicEntry<sizeof(BITS)>;

inline Entry pick(bool takes_a, Entry a, Entry b) {
  if (takes_a) b = a;
  return b;
}

// Orders each pair of a thread's entries whose numbers differ by `mask`.
inline void exchange_within(thread Entry (&entries)[ITEMS], int mask) {
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    if (i < (i ^ mask)) {
      const Entry a = entries[i];
      const Entry b = entries[i ^ mask];
      entries[i] = pick(a.precedes(b), a, b);
      entries[i ^ mask] = pick(a.precedes(b), b, a);
    }
  }
}

// The same between this thread and the one whose number differs by `mask`. The one with `bit` set keeps the later.
template <bool Mirrored>
void exchange_between(thread Entry (&entries)[ITEMS], threadgroup Entry* shared, int thread_index, int mask, int bit) {
  Entry others[ITEMS];
  if (LANES > 32 && bit >= 32) {
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) shared[(i * THREADS) + thread_index] = entries[i];
    threadgroup_barrier(mem_flags::mem_threadgroup);
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) others[i] = shared[(i * THREADS) + (thread_index ^ mask)];
    threadgroup_barrier(mem_flags::mem_threadgroup);
  } else {
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) others[i] = entries[i].opposite(ushort(mask));
  }
  const bool keeps_later = (thread_index & bit) != 0;
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    const Entry other = others[Mirrored ? ITEMS - 1 - i : i];
    entries[i] = pick(entries[i].precedes(other) != keeps_later, entries[i], other);
  }
}

// Spreads a thread's neighbouring entries over the banks.
inline int swizzled(int place) { return ON_CPU ? place : place ^ ((place >> 5) & (ITEMS - 1)); }

kernel void bitonic(SORT_BUFFERS, THREAD_POSITION) {
  threadgroup Entry shared[THREADS * ITEMS];
  const Team<LANES> team(group, simd, lane);
  const int thread_index = int((simd * 32) + lane);
  const int length = int(order.length);

  // Spare teams repeat the last row, as they must reach the shuffles and the barriers.
  const Index start = min(team.number, Index(order.rows) - 1) * length;
  Entry entries[ITEMS];
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    const int place = (i * LANES) + team.member;
    entries[i] = Entry::of(padded_key(input[start + min(place, length - 1)], place < length, order), place);
  }

  // Each round merges pairs of sorted runs: first with one mirrored, and then by halves.
#pragma unroll
  for (int run = 2; run <= ITEMS; run *= 2) {
    exchange_within(entries, run - 1);
#pragma unroll
    for (int half_run = ITEMS / 4; half_run > 0; half_run /= 2) {
      if (half_run <= run / 4) exchange_within(entries, half_run);
    }
  }
#pragma clang loop unroll(disable)
  for (int threads = 2; threads <= LANES; threads *= 2) {
    exchange_between<true>(entries, shared, thread_index, threads - 1, threads / 2);
#pragma clang loop unroll(disable)
    for (int bit = threads / 4; bit > 0; bit /= 2) exchange_between<false>(entries, shared, thread_index, bit, bit);
#pragma unroll
    for (int half_run = ITEMS / 2; half_run > 0; half_run /= 2) exchange_within(entries, half_run);
  }

  // Neighbouring threads write neighbouring results.
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) shared[swizzled((thread_index * ITEMS) + i)] = entries[i];
  threadgroup_barrier(mem_flags::mem_threadgroup);
  const Index first_row = flat_group(group) * (THREADS / LANES);
  const int kept = int(order.kept);
  const int results = int(clamp(Index(order.rows) - first_row, Index(0), Index(THREADS / LANES))) * kept;
  for (int done = 0; done < results; done += THREADS) {
    const int result = done + thread_index;
    if (result >= results) continue;
    // Here a tile is one result.
    Index row = result;
    const int rank = THREADS == LANES ? result : int(split_off(row, order.tiles));
    if (THREADS == LANES) row = 0;
    const Entry entry = shared[swizzled((int(row) * LANES * ITEMS) + rank)];
    const Index from = ((first_row + row) * length) + entry.place();
    values[(first_row * kept) + result] = bits_of(entry.key(), order, input + from);
    indices[(first_row * kept) + result] = SOURCE_OF(from, entry.place());
  }
}
