#pragma once

#include "../ops/common.h"

// As in src/llm/config.h.
enum Activation { kSilu, kGeluTanh };

// Both are x times a sigmoid, as (1 + tanh(y)) / 2 is sigmoid(2 y).
inline float activate(int activation, float x) {
  const float y = activation == kSilu ? x : 1.5957691216F * fma(0.044715F * x * x, x, x);
  return x / (1 + exp(-y));
}
