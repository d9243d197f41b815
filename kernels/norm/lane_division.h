// `quotient` and `split_off` for numbers from which no pattern of addresses could come. The CPU has no vector division,
// so here it multiplies, as a GPU does.
#pragma once

#include "../ops/common.h"

inline Index lane_quotient(Index n, constant Divisor& divisor) {
  if (WIDE || !ON_CPU) return quotient(n, divisor);
  return Index((mulhi(uint(n), divisor.multiplier) + uint(n)) >> divisor.shift);
}

inline Index lane_split(thread Index& n, constant Divisor& divisor) {
  const Index whole = n;
  n = lane_quotient(whole, divisor);
  return whole - (n * Index(divisor.value));
}
