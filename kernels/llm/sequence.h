#pragma once

#include "../ops/common.h"

constant constexpr int kRecentTokens = 8;
constant constexpr int kNoToken = -1;

// As in src/llm/sampler.h.
struct Sequence {
  int token;
  int position;
  int end;
  float temperature;
  int top_k;
  float top_p;
  ulong seed;
  int recent[kRecentTokens];
};
