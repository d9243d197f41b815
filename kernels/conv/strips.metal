// A 2D convolution whose groups have too few channels to fill a tile. Each thread computes a strip of the result: a few
// rows of one column, for a few channels. The strip's rows share most of what they load.
//
// The image and the result are dense. The weights have the shape (channels in a group, rows, columns, result's channels).
// Besides ELEMENT and SUM of ../matmul/product.h:
//
//   CHANNELS_LAST       in the image and the result
//   DEPTHWISE           whether each channel of the result reads the image's channel of that number, and no other
//   WIDTH               channels in a strip. Unless DEPTHWISE, they are of one group
//   ROWS                in a strip. It is 1 if the kernel's rows are dilated
//   KERNEL_ROWS
//   KERNEL_COLUMNS      which are not dilated, or 0 to take them from the arguments
//   STRIDE_Y, STRIDE_X
#include "../matmul/product.h"

#ifndef WIDTH
#define CHANNELS_LAST 1
#define DEPTHWISE 1
#define WIDTH 4
#define ROWS 4
#define KERNEL_ROWS 3
#define KERNEL_COLUMNS 0
#define STRIDE_Y 1
#define STRIDE_X 1
#endif

struct Strips {
  // A unit is a thread, or on the CPU a SIMD group, whose lanes run along the dense axis.
  long units;
  Divisor along_dense_axis;
  // The columns with the channels last, and else the packs of channels.
  Divisor along_other_axis;
  Divisor strips_in_column;
  Divisor outputs_in_group;
  long inputs_in_group;
  long image_channels, image_rows, image_columns;
  long channels, rows, columns;
  long kernel_columns;
  long dilation_y, dilation_x, padding_y, padding_x;
  // Whether the kernel is turned by half a circle, as in a transposed convolution.
  long is_turned;
  // Negative if there is no bias.
  long bias_stride;
};

constant constexpr int kImageRows = (ROWS - 1) * STRIDE_Y + KERNEL_ROWS;
constant constexpr int kImageWidth = DEPTHWISE ? WIDTH : 1;

struct Strip {
  Index image, channel, row, column;
};

inline Index dense_offset(Strip at, Index channels, Index rows, Index columns) {
  return CHANNELS_LAST ? ((at.image * rows + at.row) * columns + at.column) * channels + at.channel
                       : ((at.image * channels + at.channel) * rows + at.row) * columns + at.column;
}

// Adds one column of the kernel, for one channel of the group. `top` is where its first row meets the image.
inline void add_column(constant Strips& shape, device const ELEMENT* image, Strip top, device const ELEMENT* weights,
                       Index first_weight, Index weight_step, thread SUM (&sums)[ROWS][WIDTH]) {
  const bool has_column = top.column >= 0 && top.column < Index(shape.image_columns);
  Pack<ELEMENT, kImageWidth> values[kImageRows] = {};
#pragma unroll
  for (int i = 0; i < kImageRows; ++i) {
    Strip at = top;
    at.row += ROWS == 1 ? i * Index(shape.dilation_y) : i;
    if (!has_column || at.row < 0 || at.row >= Index(shape.image_rows)) continue;
    values[i] = *pack_at<kImageWidth>(
        image, dense_offset(at, Index(shape.image_channels), Index(shape.image_rows), Index(shape.image_columns)));
  }
#pragma unroll
  for (int y = 0; y < KERNEL_ROWS; ++y) {
    const Pack<ELEMENT, WIDTH> weight = *pack_at<WIDTH>(weights, first_weight + y * weight_step);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
#pragma unroll
      for (int j = 0; j < WIDTH; ++j) {
        const SUM value = SUM(values[r * STRIDE_Y + y].elements[DEPTHWISE ? j : 0]);
        sums[r][j] = multiply_add(value, SUM(weight.elements[j]), sums[r][j]);
      }
    }
  }
}

kernel void conv_strips(constant Strips& shape, device const ELEMENT* image, device const ELEMENT* weights,
                        device const ELEMENT* bias, device ELEMENT* out, uint3 group [[threadgroup_position_in_grid]],
                        uint t [[thread_index_in_threadgroup]], uint simd [[simdgroup_index_in_threadgroup]],
                        uint lane [[thread_index_in_simdgroup]]) {
  Index unit = ON_CPU ? flat_group(group) * (THREADS / 32) + Index(simd) : flat_group(group) * THREADS + Index(t);
  if (unit >= Index(shape.units)) return;
  Index dense = split_off(unit, shape.along_dense_axis);
  if (ON_CPU) dense = dense * 32 + Index(lane);
  Strip strip;
  if (CHANNELS_LAST) strip.column = split_off(unit, shape.along_other_axis);
  strip.row = split_off(unit, shape.strips_in_column) * ROWS;
  if (!CHANNELS_LAST) strip.column = dense;
  strip.channel = (CHANNELS_LAST ? dense : split_off(unit, shape.along_other_axis)) * WIDTH;
  strip.image = unit;
  const Index channels = Index(shape.channels);
  if (ON_CPU && (CHANNELS_LAST ? strip.channel >= channels : strip.column >= Index(shape.columns))) return;

  const Index inputs = DEPTHWISE ? 1 : Index(shape.inputs_in_group);
  const Index first_input = DEPTHWISE ? strip.channel : quotient(strip.channel, shape.outputs_in_group) * inputs;
  const Index kernel_columns = KERNEL_COLUMNS ? KERNEL_COLUMNS : Index(shape.kernel_columns);
  const Index dilation_x = KERNEL_COLUMNS ? 1 : Index(shape.dilation_x);
  const Index places = KERNEL_ROWS * kernel_columns;
  SUM sums[ROWS][WIDTH] = {};
#pragma unroll 1
  for (Index input = 0; input < inputs; ++input) {
#if KERNEL_COLUMNS
#pragma unroll
#else
#pragma unroll 1
#endif
    for (Index x = 0; x < kernel_columns; ++x) {
      const Strip top = {strip.image, first_input + input, strip.row * STRIDE_Y - Index(shape.padding_y),
                         strip.column * STRIDE_X - Index(shape.padding_x) + x * dilation_x};
      const Index place = input * places + (shape.is_turned ? places - 1 - x : x);
      const Index step = (shape.is_turned ? -kernel_columns : kernel_columns) * channels;
      add_column(shape, image, top, weights, place * channels + strip.channel, step, sums);
    }
  }

  SUM added[WIDTH] = {};
  if (shape.bias_stride >= 0) {
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) added[j] = SUM(bias[(strip.channel + j) * Index(shape.bias_stride)]);
  }
  const Index rows = Index(shape.rows), columns = Index(shape.columns);
  const Index first = dense_offset(strip, channels, rows, columns);
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    if (strip.row + r >= rows) return;
    Pack<ELEMENT, WIDTH> pack;
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) {
      pack.elements[j] = ELEMENT(sums[r][j] + added[j]);
      if (!CHANNELS_LAST) out[first + (j * rows + r) * columns] = pack.elements[j];
    }
    if (CHANNELS_LAST) {
      reinterpret_cast<device Pack<ELEMENT, WIDTH>*>(out)[(first + r * columns * channels) >> ctz(WIDTH)] = pack;
    }
  }
}
