// One threadgroup chooses a sequence's token from the summaries of its runs, and moves the sequence on.
//
// Nothing is sorted. Top-k finds its least logit bit by bit, by counting. Top-p draws a token and weighs those that rank
// before it. If they have `top_p` of the mass already, it draws again from among them, which leaves the odds of the
// tokens that it may keep as they were. That takes about 1 - log(top_p) draws.
#include "runs.h"

// Of runs, in a thread.
constant constexpr int kSlots = (kRuns + THREADS - 1) / THREADS;

// Ranks by value, and then the lower index first.
struct Rank {
  bool precedes(Rank other) const { return (value > other.value) | ((value == other.value) & (index < other.index)); }

  float value;
  int index;
};

constant constexpr Rank kLastRank = {-INFINITY, INT_MAX};

inline Rank first_of(Rank a, Rank b) {
  const bool is_a = a.precedes(b);
  return {is_a ? a.value : b.value, is_a ? a.index : b.index};
}

inline Rank first_of_lanes(Rank rank) {
  const float greatest = simd_max(rank.value);
  return {greatest, simd_min(rank.value == greatest ? rank.index : INT_MAX)};
}

// Reductions over the threadgroup, in a fixed order. The two halves of `shared` take turns, so one barrier is enough.
struct Team {
  int member() const { return int((simd * 32) + lane); }

  // Gives lane `i` the rank of SIMD group `i`.
  Rank exchange(Rank rank, Rank padding) {
    threadgroup Rank* half_in_use = shared + ((turn++ & 1) * kSimdGroups);
    if (lane == 0) half_in_use[simd] = rank;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (lane < kSimdGroups) return half_in_use[lane];
    return padding;
  }

  Rank first(Rank rank) {
    rank = first_of_lanes(rank);
    return kSimdGroups == 1 ? rank : first_of_lanes(exchange(rank, kLastRank));
  }

  float sum(float mass) {
    mass = simd_sum(mass);
    return kSimdGroups == 1 ? mass : simd_sum(exchange({mass, 0}, {}).value);
  }

  int sum(int count) {
    count = simd_sum(count);
    return kSimdGroups == 1 ? count : simd_sum(exchange({0, count}, {}).index);
  }

  // The likely tokens tend to be neighbours, so neighbouring runs go to different SIMD groups.
  int run_of(int slot, uint owner) const { return (slot * THREADS) + int((owner * kSimdGroups) + simd); }

  threadgroup Rank* shared;
  uint simd;
  uint lane;
  int turn;
};

inline uint lanes_where(bool condition) { return uint(simd_vote::vote_t(simd_ballot(condition))); }

// Output `counter` of the SplitMix64 generator that starts from `key`.
inline ulong random_bits(ulong key, int counter) {
  ulong bits = key + (ulong(counter + 1) * 0x9E3779B97F4A7C15UL);
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9UL;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBUL;
  return bits ^ (bits >> 31);
}

// Divides a weight by an exponential variate. Each entrant then comes first with the odds of its weight.
inline Rank entrant(int index, float weight, ulong key) {
  const float fraction = (float(int(random_bits(key, index) >> 41)) + 0.5f) * 0x1p-23f;
  return {weight / -precise::log(fraction), index};
}

// The floats in rising order have rising keys.
inline float float_with_key(uint key) { return as_type<float>((key >> 31) != 0 ? key ^ 0x80000000U : ~key); }

// The tokens that rank before `cut`, with the summaries of this thread's runs.
struct Candidates {
  Candidates(thread const Team& team, device const float* logits, device const RunSummary* summaries, Weights scaled)
      : row(logits), weights(scaled), cut(kLastRank) {
    for (int slot = 0; slot < kSlots; ++slot) {
      const int run = team.run_of(slot, team.lane);
      const RunSummary summary = summaries[min(run, kRuns - 1)];
      greatest[slot] = run < kRuns ? summary.greatest : -INFINITY;
      mass[slot] = summary.mass * weights.of(greatest[slot]);
    }
  }

  float weight_of(int token) const {
    const Rank rank = {logit_of(row, token), token};
    const float weight = weights.of(rank.value);
    return rank.precedes(cut) ? weight : 0;
  }

  float total_mass(thread Team& team) const {
    float total = 0;
    for (int slot = 0; slot < kSlots; ++slot) total += mass[slot];
    return team.sum(total);
  }

  void keep_before(thread const Team& team, Rank rank) {
    cut = rank;
    for (int slot = 0; slot < kSlots; ++slot) {
      float kept = 0;
      const uint live = lanes_where((greatest[slot] >= cut.value) & (mass[slot] > 0));
      for (uint owners = live; owners != 0; owners &= owners - 1) {
        const uint owner = ctz(owners);
        float part = 0;
#pragma unroll
        for (int i = 0; i < kRunItems; ++i) part += weight_of(token_of(team.run_of(slot, owner), i, team.lane));
        part = simd_sum(part);
        kept = team.lane == owner ? part : kept;
      }
      mass[slot] = kept;
    }
  }

  // Of the logits that reach `bound`. A count above `limit` may be too low.
  int count_from(thread Team& team, float bound, int limit) const {
    int runs = 0;
    for (int slot = 0; slot < kSlots; ++slot) runs += greatest[slot] >= bound ? 1 : 0;
    runs = team.sum(runs);
    if (runs == 0 || runs > limit) return runs;

    int count = 0;
    for (int slot = 0; slot < kSlots; ++slot) {
      for (uint owners = lanes_where(greatest[slot] >= bound); owners != 0; owners &= owners - 1) {
        const int run = team.run_of(slot, ctz(owners));
#pragma unroll
        for (int i = 0; i < kRunItems; ++i) count += logit_of(row, token_of(run, i, team.lane)) >= bound ? 1 : 0;
      }
    }
    return team.sum(count);
  }

  // As in transformers, those that tie with the last of the `k` stay too.
  void keep_greatest(thread Team& team, int k) {
    uint key = 0;
    int count = 0;
#pragma clang loop unroll(disable)
    for (uint bit = 1U << 31; bit != 0 && count != k; bit >>= 1) {
      count = count_from(team, float_with_key(key | bit), k);
      if (count >= k) key |= bit;
    }
    if (key != 0) keep_before(team, {float_with_key(key), INT_MAX});
  }

  // A run, and then a token of it.
  int draw(thread Team& team, ulong key) const {
    Rank leader = kLastRank;
    for (int slot = 0; slot < kSlots; ++slot) {
      leader = first_of(leader, entrant(team.run_of(slot, team.lane), mass[slot], random_bits(key, 0)));
    }
    const int start = team.first(leader).index * kRunLength;

    leader = kLastRank;
    for (int i = team.member(); i < kRunLength; i += THREADS) {
      leader = first_of(leader, entrant(start + i, weight_of(start + i), random_bits(key, 1)));
    }
    return team.first(leader).index;
  }

  device const float* row;
  Weights weights;
  Rank cut;
  float greatest[kSlots];
  float mass[kSlots];
};

inline int sampled_token(thread Team& team, thread Candidates& candidates, device const Sequence& sequence) {
  if (sequence.top_k > 0 && sequence.top_k < VOCABULARY) candidates.keep_greatest(team, sequence.top_k);
  // The likeliest token weighs 1, and always stays.
  const float wanted = max(sequence.top_p * candidates.total_mass(team), 0.5f);
  const ulong key = random_bits(random_bits(sequence.seed, 0), sequence.position);

  for (int attempt = 0;; ++attempt) {
    const int token = candidates.draw(team, random_bits(key, attempt));
    if (sequence.top_p >= 1) return token;
    candidates.keep_before(team, {candidates.row[token], token});
    if (candidates.total_mass(team) < wanted) return token;
  }
}

inline Rank greatest_run(thread Team& team, device const RunSummary* summaries) {
  Rank leader = kLastRank;
  for (int slot = 0; slot < kSlots; ++slot) {
    const int run = min((slot * THREADS) + team.member(), kRuns - 1);
    leader = first_of(leader, {summaries[run].greatest, run});
  }
  return team.first(leader);
}

inline int greatest_token(thread Team& team, device const float* row, int run) {
  Rank leader = kLastRank;
  for (int i = team.member(); i < kRunLength; i += THREADS) {
    const int token = (run * kRunLength) + i;
    leader = first_of(leader, {logit_of(row, token), token});
  }
  return team.first(leader).index;
}

[[max_total_threads_per_threadgroup(THREADS)]] kernel void choose_token(
    device const float* logits, device Sequence* sequences, device const RunSummary* summaries,
    uint3 group [[threadgroup_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]],
    uint lane [[thread_index_in_simdgroup]]) {
  threadgroup Rank shared[2 * kSimdGroups];
  take_turn();
  device const float* row = logits + (long(group.x) * VOCABULARY);
  device const RunSummary* runs = summaries + (long(group.x) * kRuns);
  device Sequence& sequence = sequences[group.x];
  const int position = sequence.position;
  const int end = sequence.end;

  Team team = {shared, simd, lane, 0};
  const Rank best = greatest_run(team, runs);
  if (position >= end) return;

  int token = kNoToken;
  if (isfinite(best.value)) {
    if (SAMPLES && sequence.temperature > 0) {
      Candidates candidates(team, row, runs, Weights(best.value, sequence.temperature));
      token = sampled_token(team, candidates, sequence);
    } else {
      token = greatest_token(team, row, best.index);
    }
  }

  // Every thread has read the position by now.
  threadgroup_barrier(mem_flags::mem_device);
  if (team.member() != 0) return;
  sequence.token = max(token, 0);
  sequence.recent[position % kRecentTokens] = token;
  sequence.position = position + 1;
}
