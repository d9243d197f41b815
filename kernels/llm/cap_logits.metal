#include "order.h"

// As in src/llm/forward.cpp.
struct Cap {
  uint vocabulary;
  float limit;
};

kernel void cap_logits(constant Cap& cap, device float* logits, uint2 position [[thread_position_in_grid]]) {
  take_turn();
  if (position.x >= cap.vocabulary) return;
  device float& logit = logits[ulong(position.y) * cap.vocabulary + position.x];
  logit = cap.limit * precise::tanh(logit / cap.limit);
}
