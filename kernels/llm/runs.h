// The sampler cuts a row of logits into runs. `summarize_runs` reads them all, and `choose_token` only those whose
// summary says that they matter. src/llm/sampler.cpp is the host's side.
//
//   VOCABULARY  logits in a row
//   SAMPLES     0 if every temperature is 0
#pragma once

#include "order.h"
#include "sequence.h"

#ifndef VOCABULARY
#define VOCABULARY 50257
#define SAMPLES 1
#endif

// The same on every device, as the random numbers are drawn by run.
constant constexpr int kRunLength = 256;
constant constexpr int kRunItems = kRunLength / 32;
constant constexpr int kRuns = (VOCABULARY + kRunLength - 1) / kRunLength;
constant constexpr int kSimdGroups = THREADS / 32;

struct alignas(8) RunSummary {
  // Infinity if the run has a NaN.
  float greatest;
  // The sum of the weights, where `greatest` weighs 1.
  float mass;
};

inline int token_of(int run, int item, uint lane) { return (run * kRunLength) + (item * 32) + int(lane); }

// Minus infinity pads the last run. A branch here would hold back the next load.
inline float logit_of(device const float* row, int token) {
  if (VOCABULARY % kRunLength == 0) return row[token];
  const float logit = row[min(token, VOCABULARY - 1)];
  return token < VOCABULARY ? logit : -INFINITY;
}

// Probabilities, but for a common factor. The clamps keep 0 * infinity and infinity - infinity out.
struct Weights {
  Weights(float greatest, float temperature)
      : origin(max(greatest, -FLT_MAX)), scale(clamp(M_LOG2E_F / temperature, FLT_MIN, FLT_MAX)) {}

  float of(float logit) const { return fast::exp2((logit - origin) * scale); }

  float origin;
  float scale;
};
