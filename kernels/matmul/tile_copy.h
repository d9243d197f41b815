// How an operand of a product reaches threadgroup memory, one tile at a time.
//
// An operand has an outer index, which is a row of the left one or a column of the right one, and the inner index that
// is summed over. A *source* is a type that reads it:
//
//   kAlongInner      which of the two runs along memory
//   kWidth           elements in that direction that move as one. Its extent is a multiple of this
//   outer(i)         each does the work that depends on one index alone
//   inner(k)
//   load(outer, inner)  a pack, for indices that are in range
#pragma once

#include "product.h"

// A matrix with any strides. If it is `Dense`, the one along memory is 1.
template <bool AlongInner, int Width, bool Dense>
struct MatrixSource {
  static constant constexpr bool kAlongInner = AlongInner;
  static constant constexpr int kWidth = Width;

  device const ELEMENT* data;
  Index outer_stride, inner_stride;

  Index outer(Index i) const { return i; }
  Index inner(Index k) const { return k; }
  Pack<ELEMENT, Width> load(Index i, Index k) const {
    const Index offset = i * (Dense && !AlongInner ? 1 : outer_stride) + k * (Dense && AlongInner ? 1 : inner_stride);
    return *pack_at<Width>(data, offset);
  }
};

#ifndef A_WIDTH
#define A_ALONG_INNER 1
#define A_WIDTH 4
#define A_DENSE 1
#define B_ALONG_INNER 0
#define B_WIDTH 4
#define B_DENSE 1
#endif

using LeftMatrix = MatrixSource<A_ALONG_INNER, A_WIDTH, A_DENSE>;
using RightMatrix = MatrixSource<B_ALONG_INNER, B_WIDTH, B_DENSE>;

inline LeftMatrix left_matrix(constant Product& product, device const ELEMENT* a, Job job) {
  return {pack_at<A_WIDTH>(a, job.offsets[kA])->elements, Index(product.row_strides[kA]),
          Index(product.column_strides[kA])};
}

inline RightMatrix right_matrix(constant Product& product, device const ELEMENT* b, Job job) {
  return {pack_at<B_WIDTH>(b, job.offsets[kB])->elements, Index(product.column_strides[kB]),
          Index(product.row_strides[kB])};
}

// `Outer` by `Depth` elements in threadgroup memory, as lines that run along the inner index or along the outer.
// The padding keeps the lines in different banks.
template <typename Element, int Outer, int Depth, bool AlongInner>
struct alignas(16) Tile {
  using ElementType = Element;
  static constant constexpr int kOuter = Outer;
  static constant constexpr int kDepth = Depth;
  static constant constexpr bool kAlongInner = AlongInner;
  static constant constexpr int kPitch = (AlongInner ? Depth : Outer) + 16 / int(sizeof(Element));

  Element elements[(AlongInner ? Outer : Depth) * kPitch];

  static int place(int outer, int inner) { return AlongInner ? outer * kPitch + inner : inner * kPitch + outer; }
};

// One thread's share of the copies from a source to a tile. What lies outside the operand becomes zero.
template <typename Source, typename Target>
struct TileCopy {
  static constant constexpr int kWidth = Source::kWidth;
  static constant constexpr int kPacksInLine = (Source::kAlongInner ? Target::kDepth : Target::kOuter) / kWidth;
  static constant constexpr int kLines = Source::kAlongInner ? Target::kOuter : Target::kDepth;
  static constant constexpr int kThreadsInLine = kPacksInLine < THREADS ? kPacksInLine : THREADS;
  static constant constexpr int kLinesAtOnce = THREADS / kThreadsInLine;
  static constant constexpr int kRuns = kPacksInLine / kThreadsInLine;
  static constant constexpr int kPasses = kLines / kLinesAtOnce;
  static_assert(kLines % kLinesAtOnce == 0, "each thread copies the same number of packs");

  Source source;
  Index first_outer, outer_end, inner_end;
  int t;
  Pack<ELEMENT, kWidth> held[kRuns][kPasses];

  // The outer and the inner index of a pack, within the tile.
  int2 position(int run, int pass) const {
    const int along = (t % kThreadsInLine + run * kThreadsInLine) * kWidth;
    const int line = (kLinesAtOnce == 1 ? 0 : t / kThreadsInLine) + pass * kLinesAtOnce;
    return Source::kAlongInner ? int2(line, along) : int2(along, line);
  }

  Pack<ELEMENT, kWidth> read(int2 at, Index first_inner) const {
    const Index i = first_outer + at.x;
    const Index k = first_inner + at.y;
    const auto outer = source.outer(i);
    const auto inner = source.inner(k);
    Pack<ELEMENT, kWidth> pack = {};
    if (i < outer_end && k < inner_end) pack = source.load(outer, inner);
    return pack;
  }

  static void write(threadgroup Target& tile, int2 at, Pack<ELEMENT, kWidth> pack) {
    using Element = typename Target::ElementType;
#pragma unroll
    for (int j = 0; j < kWidth; ++j) {
      const int place = Source::kAlongInner ? Target::place(at.x, at.y + j) : Target::place(at.x + j, at.y);
      tile.elements[place] = Element(pack.elements[j]);
    }
  }

  // A GPU copies in two steps, and works on the tile before between them.
  void fetch(Index first_inner) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) held[run][pass] = read(position(run, pass), first_inner);
    }
  }

  void deliver(threadgroup Target& tile) const {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) write(tile, position(run, pass), held[run][pass]);
    }
  }

  void copy(threadgroup Target& tile, Index first_inner) const {
#pragma unroll 1
    for (int run = 0; run < kRuns; ++run) {
#pragma unroll 1
      for (int pass = 0; pass < kPasses; ++pass)
        write(tile, position(run, pass), read(position(run, pass), first_inner));
    }
  }
};
