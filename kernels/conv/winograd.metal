// Winograd's F(2x2, 3x3): a 2x2 tile of the result takes 16 products for each pair of channels, in place of 36.
//
// Two kernels turn the image's 4x4 tiles and the weights into 16 planes each. The host multiplies the planes as a batch
// of matrices, and a third kernel turns the products into the result. A plane holds SUM, and has the channels along its
// rows if they are last in the image, and else the tiles. Besides ELEMENT and SUM of ../matmul/product.h:
//
//   CHANNELS_LAST  in the image, the weights and the result, which are all dense
#include "../matmul/product.h"

#ifndef CHANNELS_LAST
#define CHANNELS_LAST 0
#endif

struct Planes {
  Divisor channels;
  long rows, columns;

  // Of the first element of a channel.
  Index offset(Index image, Index channel) const constant {
    const Index pixels = Index(rows) * Index(columns);
    return image * Index(channels.value) * pixels + channel * (CHANNELS_LAST ? 1 : pixels);
  }

  Index step(Index row, Index column) const constant {
    return (row * Index(columns) + column) * (CHANNELS_LAST ? Index(channels.value) : 1);
  }

  bool has(Index row, Index column) const constant {
    return row >= 0 && row < Index(rows) && column >= 0 && column < Index(columns);
  }
};

struct Winograd {
  Planes image, result;
  // In the whole batch, and in one image.
  Divisor tiles, tiles_down, tiles_across;
  long padding_y, padding_x;
  // Whether the kernel is turned by half a circle, as in a transposed convolution.
  long is_turned;
  // Negative if there is no bias.
  long bias_stride;
};

// One channel of one tile, and where the tile starts in the result.
struct Tile {
  Index image, channel, row, column;
};

inline Tile tile_of(constant Winograd& shape, constant Divisor& channels, Index number) {
  Tile tile;
  if (CHANNELS_LAST) {
    tile.channel = split_off(number, channels);
  } else {
    tile.channel = number;
    number = split_off(tile.channel, shape.tiles);
  }
  tile.column = 2 * split_off(number, shape.tiles_across);
  tile.row = 2 * split_off(number, shape.tiles_down);
  tile.image = number;
  return tile;
}

// `y` and `x` count from the tile's corner.
inline SUM image_at(constant Winograd& shape, device const ELEMENT* image, Tile tile, int y, int x) {
  const Index row = tile.row + y - Index(shape.padding_y);
  const Index column = tile.column + x - Index(shape.padding_x);
  if (!shape.image.has(row, column)) return SUM(0);
  return SUM(image[shape.image.offset(tile.image, tile.channel) + shape.image.step(row, column)]);
}

inline SUM weight_at(constant Winograd& shape, device const ELEMENT* weights, Index output, Index input, int place) {
  const Index inputs = Index(shape.image.channels.value);
  if (shape.is_turned) place = 8 - place;
  return SUM(weights[output * inputs * 9 + (CHANNELS_LAST ? place * inputs + input : input * 9 + place)]);
}

// Each transform is applied to the rows, and then to the columns.
struct Line {
  SUM at[4];
};

inline Line image_transform(SUM a, SUM b, SUM c, SUM d) { return {{a - c, b + c, c - b, b - d}}; }
inline Line weight_transform(SUM a, SUM b, SUM c) { return {{a, (a + c + b) * SUM(0.5f), (a + c - b) * SUM(0.5f), c}}; }
inline Line result_transform(SUM a, SUM b, SUM c, SUM d) { return {{a + b + c, b - c - d}}; }

#define POSITION uint3 group [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]]

kernel void winograd_image(constant Winograd& shape, device const ELEMENT* image, device SUM* planes, POSITION) {
  const Index number = flat_group(group) * THREADS + Index(t);
  const Index plane = Index(shape.tiles.value) * Index(shape.image.channels.value);
  if (number >= plane) return;
  const Tile tile = tile_of(shape, shape.image.channels, number);
  Line rows[4];
#pragma unroll
  for (int y = 0; y < 4; ++y) {
    rows[y] = image_transform(image_at(shape, image, tile, y, 0), image_at(shape, image, tile, y, 1),
                              image_at(shape, image, tile, y, 2), image_at(shape, image, tile, y, 3));
  }
#pragma unroll
  for (int x = 0; x < 4; ++x) {
    const Line column = image_transform(rows[0].at[x], rows[1].at[x], rows[2].at[x], rows[3].at[x]);
#pragma unroll
    for (int y = 0; y < 4; ++y) planes[(4 * y + x) * plane + number] = column.at[y];
  }
}

// Each plane has a row for each channel of the result.
kernel void winograd_weights(constant Winograd& shape, device const ELEMENT* weights, device SUM* planes, POSITION) {
  const Index number = flat_group(group) * THREADS + Index(t);
  const Index plane = Index(shape.result.channels.value) * Index(shape.image.channels.value);
  if (number >= plane) return;
  Index output = number;
  const Index input = split_off(output, shape.image.channels);
  Line rows[3];
#pragma unroll
  for (int y = 0; y < 3; ++y) {
    rows[y] = weight_transform(weight_at(shape, weights, output, input, 3 * y),
                               weight_at(shape, weights, output, input, 3 * y + 1),
                               weight_at(shape, weights, output, input, 3 * y + 2));
  }
#pragma unroll
  for (int x = 0; x < 4; ++x) {
    const Line column = weight_transform(rows[0].at[x], rows[1].at[x], rows[2].at[x]);
#pragma unroll
    for (int y = 0; y < 4; ++y) planes[(4 * y + x) * plane + number] = column.at[y];
  }
}

// The transforms subtract, which would turn an infinity into NaN. So a sum that is not finite is made again, plainly.
inline SUM plain_sum(constant Winograd& shape, device const ELEMENT* image, device const ELEMENT* weights, Tile tile) {
  const Index output = tile.channel;
  SUM sum = SUM(0);
  for (tile.channel = 0; tile.channel < Index(shape.image.channels.value) && !isnan(sum); ++tile.channel) {
#pragma unroll 1
    for (int place = 0; place < 9; ++place) {
      sum = multiply_add(image_at(shape, image, tile, place / 3, place % 3),
                         weight_at(shape, weights, output, tile.channel, place), sum);
    }
  }
  return sum;
}

kernel void winograd_result(constant Winograd& shape, device const SUM* planes, device const ELEMENT* image,
                            device const ELEMENT* weights, device const ELEMENT* bias, device ELEMENT* out, POSITION) {
  const Index number = flat_group(group) * THREADS + Index(t);
  const Index plane = Index(shape.tiles.value) * Index(shape.result.channels.value);
  if (number >= plane) return;
  const Tile tile = tile_of(shape, shape.result.channels, number);
  Line rows[4];
#pragma unroll
  for (int y = 0; y < 4; ++y) {
    device const SUM* row = planes + 4 * y * plane + number;
    rows[y] = result_transform(row[0], row[plane], row[2 * plane], row[3 * plane]);
  }
  const Line left = result_transform(rows[0].at[0], rows[1].at[0], rows[2].at[0], rows[3].at[0]);
  const Line right = result_transform(rows[0].at[1], rows[1].at[1], rows[2].at[1], rows[3].at[1]);
  const SUM added = shape.bias_stride < 0 ? SUM(0) : SUM(bias[tile.channel * Index(shape.bias_stride)]);

#pragma unroll 1
  for (int i = 0; i < 4; ++i) {
    const Tile pixel = {tile.image, tile.channel, tile.row + i / 2, tile.column + i % 2};
    if (!shape.result.has(pixel.row, pixel.column)) continue;
    SUM sum = i == 0 ? left.at[0] : i == 1 ? right.at[0] : i == 2 ? left.at[1] : right.at[1];
    if (!isfinite(sum)) sum = plain_sum(shape, image, weights, pixel);
    out[shape.result.offset(pixel.image, pixel.channel) + shape.result.step(pixel.row, pixel.column)] = ELEMENT(sum + added);
  }
}
