// The instructions that NVIDIA's Hopper GPUs (sm_90) add. They need the native dialect: see docs/hopper.md.
#pragma once

#include <metal_stdlib>

namespace metalloid {
namespace hopper {

inline uint address_of(const threadgroup void* pointer) { return uint(reinterpret_cast<ulong>(pointer)); }

// Overlap. In a graph, a kernel that calls `wait_for_earlier_kernels` anywhere may start as soon as every threadgroup
// of the kernel before it has called `let_next_kernel_start` or ended. Elsewhere both do nothing.

inline void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }

// Until this returns, earlier kernels of the graph may still read and write. Every threadgroup must call it.
inline void wait_for_earlier_kernels() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

// Clusters: neighbouring threadgroups along x that run together, and can reach each other's threadgroup memory.

// A call anywhere in a kernel groups its launches into clusters of this size.
template <int Groups>
void use_clusters() {
  asm volatile("// cluster of %0" ::"n"(Groups));
}

inline uint index_in_cluster() {
  uint index;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(index));
  return index;
}

// Waits for every thread of the cluster that has not returned.
inline void cluster_barrier() { asm volatile("barrier.cluster.arrive;\n\tbarrier.cluster.wait;" ::: "memory"); }

// A barrier that threads arrive at without waiting. A phase ends when the arrivals, and the bytes that they announced,
// are all in; the next then starts.
struct alignas(8) Barrier {
  ulong state;

  // Other threads may use it after a threadgroup barrier, and other threadgroups after a cluster barrier.
  void initialize(uint arrivals) threadgroup {
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], %1;\n\tfence.mbarrier_init.release.cluster;\n\t"
        "fence.proxy.async.shared::cta;" ::"r"(address_of(this)),
        "r"(arrivals)
        : "memory");
  }

  void arrive() threadgroup {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address_of(this)) : "memory");
  }

  // At the same barrier of another threadgroup of the cluster, which must not have ended.
  void arrive_in(uint group) threadgroup {
    asm volatile(
        "{ .reg .b32 far; mapa.shared::cluster.u32 far, %0, %1;\n\t"
        "mbarrier.arrive.shared::cluster.b64 _, [far]; }" ::"r"(address_of(this)),
        "r"(group)
        : "memory");
  }

  void arrive_and_expect(uint bytes) threadgroup {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address_of(this)), "r"(bytes)
                 : "memory");
  }

  // Waits for the end of the phase with this parity, 0 or 1. For a new barrier, 1 has ended already.
  void wait(uint parity) threadgroup {
    asm volatile(
        "{ .reg .pred done;\n\tagain: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n\t"
        "@!done bra again; }" ::"r"(address_of(this)),
        "r"(parity)
        : "memory");
  }
};

// Barriers 1 to 15 of the threadgroup, for any multiple of 32 threads. Whole SIMD groups must call these.
inline void meet(uint barrier, uint threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}
inline void pass(uint barrier, uint threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// A barrier of one SIMD group. Unlike `simdgroup_barrier`, it never makes the compiler mask the code around it.
inline void meet_lanes() { asm volatile("bar.warp.sync -1;" ::: "memory"); }

// `simd_shuffle_xor` likewise, for a whole SIMD group.
inline float exchange(float value, uint distance) {
  asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(value) : "r"(distance));
  return value;
}

// The tensor memory accelerator copies a box of an array in the background. One thread starts each copy.

// An array of four axes and the size of its boxes. The host makes it, and passes it by value.
struct alignas(64) TensorMap {
  ulong opaque[16];
};

inline ulong address_of(constant TensorMap& map) { return reinterpret_cast<ulong>(&map); }

inline void prefetch(constant TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(address_of(map))); }

// `at` is the box's first element, with x along the last axis. What lies outside the array reads as zero. All the box's
// bytes count towards the barrier.
inline void load_box(threadgroup void* to, constant TensorMap& map, int4 at, threadgroup Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(address_of(to)),
      "l"(address_of(map)), "r"(address_of(&barrier)), "r"(int(at.x)), "r"(int(at.y)), "r"(int(at.z)), "r"(int(at.w))
      : "memory");
}

// The same, to that place and that barrier in each threadgroup of the cluster whose bit is set in `groups`.
inline void load_box(threadgroup void* to, constant TensorMap& map, int4 at, threadgroup Barrier& barrier,
                     ushort groups) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], %7;" ::"r"(address_of(to)),
      "l"(address_of(map)), "r"(address_of(&barrier)), "r"(int(at.x)), "r"(int(at.y)), "r"(int(at.z)), "r"(int(at.w)),
      "h"(groups)
      : "memory");
}

// For a map of a convolution's windows: a row for each window from the one at (channel, x, y, image) on, with the
// channels of the pixel that is `tap` into it.
inline void load_windows(threadgroup void* to, constant TensorMap& map, int4 at, ushort2 tap,
                         threadgroup Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(address_of(to)),
      "l"(address_of(map)), "r"(address_of(&barrier)), "r"(int(at.x)), "r"(int(at.y)), "r"(int(at.z)), "r"(int(at.w)),
      "h"(ushort(tap.x)), "h"(ushort(tap.y))
      : "memory");
}

// Each thread that wrote threadgroup memory calls this before the barrier that precedes a copy or a product of it.
inline void publish_writes() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// What lies outside the array is dropped.
inline void store_box(constant TensorMap& map, int4 at, const threadgroup void* from) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5}], [%0];\n\t"
      "cp.async.bulk.commit_group;" ::"r"(address_of(from)),
      "l"(address_of(map)), "r"(int(at.x)), "r"(int(at.y)), "r"(int(at.z)), "r"(int(at.w))
      : "memory");
}

// Waits until all but the thread's latest `Pending` stores have read their threadgroup memory.
template <int Pending>
void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

// Rows of 64 elements, as a box with such rows is laid out: the 16-byte pieces of row r are permuted by r % 8.
template <typename Element, int Rows = 64>
struct alignas(1024) Tile {
  Element elements[Rows][64];

  threadgroup Element* at(uint row, uint column) threadgroup { return &elements[row][column ^ (row % 8 * 8)]; }
};

// A team is four SIMD groups, from a multiple of four on. All its threads make the following calls together.

// The team gives up registers, or waits for those that others gave up. Each branch of the kernel calls one, at its
// start.
template <int Count>
void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count>
void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

// A team's 64 x Columns floats. Its SIMD group g has rows 16 g to 16 g + 15. Of those, `values[4 j + i]` of a lane is
// in row lane / 4 + 8 (i / 2), and column 8 j + 2 (lane % 4) + i % 2.
template <int Columns>
struct Sums {
  float values[Columns / 2];
};

// A factor in threadgroup memory, 16 long in the inner dimension.
template <typename Element, bool RowsAreInner>
struct Factor {
  ulong descriptor;
};

// Columns 16 `step` on of a tile's rows. For more rows than it has, other tiles follow it.
template <typename Element, int Rows>
Factor<Element, false> columns_of(const threadgroup Tile<Element, Rows>& tile, uint step) {
  return {0x4000004000010000UL | (((address_of(&tile) & 0x3FFFF) >> 4) + (2 * step))};
}

// Rows 16 `step` on of a tile. For more than 64 columns, other tiles follow it.
template <typename Element, int Rows>
Factor<Element, true> rows_of(const threadgroup Tile<Element, Rows>& tile, uint step) {
  return {0x4000004000000000UL | (((address_of(&tile) & 0x3FFFF) >> 4) + (128 * step) + (Rows * 8 << 16))};
}

// A left factor in registers. It is laid out as a Sums<16> is, with two neighbours in each word.
template <typename Element>
struct Fragment {
  uint words[4];
};

// Keeps the compiler from moving uses of the sums across this point.
template <int Columns>
void pin(thread Sums<Columns>& sums) {
#pragma unroll
  for (int i = 0; i < Columns / 2; ++i) asm volatile("" : "+f"(sums.values[i])::"memory");
}

// Precedes products that use registers which other code has touched.
template <int Columns>
void begin_products(thread Sums<Columns>& sums) {
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Makes one batch of the products that were started since the last.
inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all but the latest `Pending` batches. Only then may their sums be read, after `pin`, or their factors
// change.
template <int Pending>
void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// The instruction names each register, and differs with their number and with the type.
#define METALLOID_TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define METALLOID_THIRTY(a, b, c) METALLOID_TEN(a) METALLOID_TEN(b) METALLOID_TEN(c)
#define METALLOID_NAMES_64 METALLOID_THIRTY(, 1, 2) "%30,%31"
#define METALLOID_NAMES_128 METALLOID_THIRTY(, 1, 2) METALLOID_THIRTY(3, 4, 5) "%60,%61,%62,%63"
#define METALLOID_NINETY METALLOID_THIRTY(, 1, 2) METALLOID_THIRTY(3, 4, 5) METALLOID_THIRTY(6, 7, 8)
#define METALLOID_NAMES_192 METALLOID_NINETY "%90,%91,%92,%93,%94,%95"
#define METALLOID_NAMES_256 METALLOID_NINETY METALLOID_THIRTY(9, 10, 11) "%120,%121,%122,%123,%124,%125,%126,%127"
#define METALLOID_FOUR(i) \
  "+f"(sums.values[i]), "+f"(sums.values[i + 1]), "+f"(sums.values[i + 2]), "+f"(sums.values[i + 3])
#define METALLOID_SIXTEEN(i) METALLOID_FOUR(i), METALLOID_FOUR(i + 4), METALLOID_FOUR(i + 8), METALLOID_FOUR(i + 12)
#define METALLOID_SUMS_64 METALLOID_SIXTEEN(0), METALLOID_SIXTEEN(16)
#define METALLOID_SUMS_128 METALLOID_SUMS_64, METALLOID_SIXTEEN(32), METALLOID_SIXTEEN(48)
#define METALLOID_SUMS_192 METALLOID_SUMS_128, METALLOID_SIXTEEN(64), METALLOID_SIXTEEN(80)
#define METALLOID_SUMS_256 METALLOID_SUMS_192, METALLOID_SIXTEEN(96), METALLOID_SIXTEEN(112)
#define METALLOID_WGMMA(columns, type)                                                                             \
  "{ .reg .pred adds; setp.ne.b32 adds, %[adds], 0;\n\twgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type \
  "." type " {" METALLOID_NAMES_##columns "}, "

// start_product(sums, a, b, adds) starts sums = a b, or with `adds`, sums += a b.
#define METALLOID_DEFINE_PRODUCTS(columns, Element, type)                                                      \
  template <bool A, bool B>                                                                                    \
  void start_product(thread Sums<columns>& sums, Factor<Element, A> a, Factor<Element, B> b, bool adds) {      \
    asm volatile(METALLOID_WGMMA(columns, type) "%[a], %[b], adds, 1, 1, %[turn_a], %[turn_b]; }"              \
                 : METALLOID_SUMS_##columns                                                                    \
                 : [a] "l"(a.descriptor), [b] "l"(b.descriptor), [adds] "r"(int(adds)), [turn_a] "n"(int(A)),  \
                   [turn_b] "n"(int(B)));                                                                      \
  }                                                                                                            \
  template <bool B>                                                                                            \
  void start_product(thread Sums<columns>& sums, Fragment<Element> a, Factor<Element, B> b, bool adds) {       \
    asm volatile(METALLOID_WGMMA(columns, type) "{%[a0], %[a1], %[a2], %[a3]}, %[b], adds, 1, 1, %[turn_b]; }" \
                 : METALLOID_SUMS_##columns                                                                    \
                 : [a0] "r"(a.words[0]), [a1] "r"(a.words[1]), [a2] "r"(a.words[2]), [a3] "r"(a.words[3]),     \
                   [b] "l"(b.descriptor), [adds] "r"(int(adds)), [turn_b] "n"(int(B)));                        \
  }

METALLOID_DEFINE_PRODUCTS(64, half, "f16")
METALLOID_DEFINE_PRODUCTS(128, half, "f16")
METALLOID_DEFINE_PRODUCTS(192, half, "f16")
METALLOID_DEFINE_PRODUCTS(256, half, "f16")
METALLOID_DEFINE_PRODUCTS(64, bfloat, "bf16")
METALLOID_DEFINE_PRODUCTS(128, bfloat, "bf16")
METALLOID_DEFINE_PRODUCTS(192, bfloat, "bf16")
METALLOID_DEFINE_PRODUCTS(256, bfloat, "bf16")

// Rounds eight floats of a Sums, which are 16 of its columns.
template <typename Element>
Fragment<Element> fragment_of(const thread float* values) {
  Fragment<Element> fragment;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (metal::is_same_v<Element, half>) {
      asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(fragment.words[i]) : "f"(values[2 * i]), "f"(values[2 * i + 1]));
    } else {
      asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(fragment.words[i]) : "f"(values[2 * i]), "f"(values[2 * i + 1]));
    }
  }
  return fragment;
}

// A whole SIMD group writes its 16 x 16 elements to a tile, from this row and column on.
template <typename Element, int Rows>
void store_fragment(threadgroup Tile<Element, Rows>& tile, uint row, uint column, Fragment<Element> fragment,
                    uint lane) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                   address_of(tile.at(row + (lane % 16), column + (lane / 16 * 8)))),
               "r"(fragment.words[0]), "r"(fragment.words[1]), "r"(fragment.words[2]), "r"(fragment.words[3])
               : "memory");
}

// A value that is the same in all lanes, in a form that shows the assembler so. It then keeps it in one register.
inline uint same_in_all_lanes(uint value) {
  uint result;
  asm volatile("shfl.sync.idx.b32 %0, %1, 0, 31, -1;" : "=r"(result) : "r"(value));
  return result;
}

}  // namespace hopper
}  // namespace metalloid
