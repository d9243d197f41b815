// The geometry of pooling over regions of interest, as torchvision has it. Whatever a box holds, every position that
// comes out of here lies in the image, and every loop is bounded by the image's size or by the sampling ratio.
#pragma once

#include "../norm/lane_division.h"
#include "../ops/bad_index.h"
#include "../ops/common.h"

// As in src/ops/pool/roi.h.
struct Regions {
  long outputs;
  long images;
  long height;
  long width;
  Divisor channels;
  Divisor rows;
  Divisor columns;
  // Of the input: by image, channel, row and column.
  long strides[4];
  float scale;
  int sampling_ratio;
  uint is_aligned;
  uint channels_last;
};

// The output of that number in memory.
struct Bin {
  Index box;
  Index channel;
  Index row;
  Index column;
};

inline Bin bin_of(constant Regions& regions, Index number) {
  Bin bin;
  bin.channel = 0;
  if (regions.channels_last != 0) bin.channel = lane_split(number, regions.channels);
  bin.column = lane_split(number, regions.columns);
  bin.row = lane_split(number, regions.rows);
  if (regions.channels_last == 0) bin.channel = lane_split(number, regions.channels);
  bin.box = number;
  return bin;
}

// Where the bin's channel starts in the input, or -1 after reporting a bad batch index.
inline Index plane_of(constant Regions& regions, Bin bin, float image, device BadIndex& bad, uint site) {
  const long number = long(clamp(isnan(image) ? -1.0f : image, -0x1p62f, 0x1p62f));
  if (number < 0 || number >= regions.images) {
    report_bad_index(bad, site, number, regions.images);
    return -1;
  }
  return (Index(number) * Index(regions.strides[0])) + (bin.channel * Index(regions.strides[1]));
}

struct Interval {
  Index first;
  Index end;
};

// The pixels of one of roi_pool's bins, along one axis of a box from `low` to `high`.
inline Interval pixels_of(float low, float high, float scale, Index bin, long bins, long extent) {
  const float start = round(low * scale);
  const float size = max(round(high * scale) - start + 1, 1.0f) / float(bins);
  const float first = floor(float(bin) * size) + start;
  const float end = ceil(float(bin + 1) * size) + start;
  if (isnan(first) || isnan(end) || isnan(high)) return {0, 0};
  return {min(Index(clamp(first, 0.0f, float(extent))), Index(extent)),
          min(Index(clamp(end, 0.0f, float(extent))), Index(extent))};
}

// One sample of roi_align, along one axis: the pixels on its two sides, and the weight of the second.
struct Sample {
  bool is_inside;
  Index low;
  Index high;
  float weight;
};

// The samples of one of roi_align's bins, along one axis. `visits` leaves out most of those outside the image.
struct Samples {
  float start;
  float size;
  float count;
  float skipped;
  Index visits;
  Index extent;

  Sample operator[](Index visit) const {
    const float at = start + ((skipped + float(visit) + 0.5f) * size / count);
    const bool is_inside = at >= -1.0f && at <= float(extent);
    const float inside = is_inside ? max(at, 0.0f) : 0.0f;
    const Index low = min(Index(inside), extent - 1);
    const Index high = min(low + 1, extent - 1);
    return {is_inside, low, high, high > low ? inside - float(low) : 0.0f};
  }
};

inline Samples samples_of(constant Regions& regions, float low, float high, Index bin, long bins, long extent) {
  const float shift = regions.is_aligned != 0 ? 0.5f : 0.0f;
  const float first = (low * regions.scale) - shift;
  float length = ((high * regions.scale) - shift) - first;
  if (regions.is_aligned == 0 && length < 1) length = 1;
  const float size = length / float(bins);
  const float start = first + (float(bin) * size);
  if (regions.sampling_ratio > 0) {
    return {start, size, float(regions.sampling_ratio), 0, regions.sampling_ratio, Index(extent)};
  }
  const float count = ceil(size);
  if (!(count >= 1 && isfinite(count) && isfinite(start))) return {0, 0, 1, 0, 0, Index(extent)};
  // Two samples or more lie over half a pixel apart.
  const float skipped = clamp(floor((-1 - start) * (count / size)) - 2, 0.0f, count);
  return {start, size, count, skipped, Index(min(count - skipped, (2 * float(extent)) + 8)), Index(extent)};
}
