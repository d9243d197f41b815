// Products of one row and a matrix, with the bindings of the matmul probes, and the ways in which they go wrong.
#include <metal_stdlib>
using namespace metal;

enum Fault { none, slow, idle, inexact, overrun, crash, hang, race };

float dot_product(device const half* a, device const half* b, int count, int stride) {
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += float(a[i]) * float(b[i * stride]);
  return sum;
}

// It is right only if it is launched with exactly this geometry.
template <int BN, int TG, Fault FAULT = none, bool NT = true>
kernel void m1(device const half* A [[buffer(0)]], device const half* B [[buffer(1)]], device half* out [[buffer(2)]],
               constant int& M [[buffer(3)]], constant int& N [[buffer(4)]], constant int& K [[buffer(5)]],
               uint group [[threadgroup_position_in_grid]], uint groups [[threadgroups_per_grid]],
               uint index [[thread_position_in_threadgroup]], uint size [[threads_per_threadgroup]]) {
  if (M != 1 || size != TG || int(groups) != (N + BN - 1) / BN || FAULT == idle) return;
  if (FAULT == crash) out[ulong(K) << 36] = 1;
  while (FAULT == hang && *(volatile device const half*)A != half(7)) {
  }
  threadgroup int shared;
  if (FAULT == race) shared = index;
  for (int n = group * BN + index; n < min(N, int(group + 1) * BN); n += TG) {
    float sum = NT ? dot_product(A, B + n * K, FAULT == inexact ? K - 1 : K, 1) : dot_product(A, B + n, K, N);
    for (int i = 0; FAULT == slow && i < 100000; ++i) sum = sum * float(M) + float(M - 1);
    if (FAULT == race && shared < 0) sum = 0;
    out[n] = half(sum);
  }
  if (FAULT == overrun && group == 0 && index == 0) out[N + 40] = 0;
}

#define INSTANCE(name, ...) template [[host_name(name)]] [[kernel]] decltype(m1<__VA_ARGS__>) m1<__VA_ARGS__>;
INSTANCE("bn64_tg32", 64, 32)
INSTANCE("defaults", 128, 128)
INSTANCE("single_tg", 1 << 20, 64)
INSTANCE("small_k", 32, 32)
INSTANCE("k_by_n", 128, 128, none, false)
INSTANCE("slow", 128, 128, slow)
INSTANCE("idle", 128, 128, idle)
INSTANCE("inexact", 128, 128, inexact)
INSTANCE("overrun", 128, 128, overrun)
INSTANCE("crash", 128, 128, crash)
INSTANCE("hang", 128, 128, hang)
INSTANCE("race", 128, 128, race)

kernel void with_bias(device const half* A, device const half* B, device half* out, device const half* bias,
                      constant int& M, constant int& N, constant int& K, uint n [[thread_position_in_grid]]) {
  if (M == 1 && int(n) < N) out[n] = half(dot_product(A, B + n * K, K, 1) + float(bias[n]));
}

kernel void with_knobs(device const half* A, device const half* B, device half* out, constant int& M, constant int& N,
                       constant int& K, constant int& unroll, constant int& stages, constant int& prefetch) {}

kernel void without_m(device const half* A, device const half* B, device half* out, constant int& N [[buffer(4)]],
                      constant int& K [[buffer(5)]], uint n [[thread_position_in_grid]]) {
  if (int(n) < N) out[n] = half(dot_product(A, B + n * K, K, 1));
}

kernel void sizes_moved(device const half* A, device const half* B, device half* out, constant int& N,
                        constant int& K) {}

kernel void empty(device half* out [[buffer(2)]]) {}
