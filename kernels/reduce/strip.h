// One thread's part of a strip of columns.
//
//   ACROSS  threads side by side in a strip: at most 32, and on the CPU at most the packs in a row
//   WIDTH   elements in a pack
//   PACKS   that a thread takes from each row, ACROSS apart
#pragma once

#include "lanes.h"

struct Strip {
  // Strips are numbered across a row, then by span, and then by slab.
  Strip(constant Pass& pass, constant Divisor& strips, Index number, int place) : across(place) {
    first = split_off(number, strips) * (ACROSS * PACKS);
    span = number;
    begin = split_off(number, pass.splits) * Index(pass.span);
    end = min(begin + Index(pass.span), Index(pass.length));
    top = number * Index(pass.outer_stride);
    packs = Index(pass.inner) / WIDTH;
    count = ON_CPU && PACKS > 1 ? int(min(Index(PACKS), (packs - first + ACROSS - 1) / ACROSS)) : PACKS;
  }

  // A place past the end repeats an earlier pack, so that no load needs a mask. The CPU keeps its lanes side by side.
  Index pack(int i) const {
    const Index wanted = first + (i * ACROSS);
    return ON_CPU ? min(wanted, packs - ACROSS) + across : min(wanted + across, packs - 1);
  }
  bool owns(int i) const { return pack(i) >= first + (i * ACROSS) + (ON_CPU ? 0 : across); }

  int across;
  // The strip's first pack, and those in a row.
  Index first;
  Index packs;
  // Of this thread's PACKS, those that may lie in the row.
  int count;
  // The span's number among those of all the slabs, and its rows.
  Index span;
  Index begin;
  Index end;
  // The slab's first element.
  Index top;
};
