// An image, read as the matrix that a convolution multiplies by its weights. One index of it is a *pixel*: an image of
// the batch, and a place in the result. The other is a *tap*: a channel of the group, and a place in the kernel.
// Besides the macros of ../matmul/product.h:
//
//   AXES           spatial axes: 1, 2 or 3
//   CHANNELS_LAST  whether the channel is the tap's fastest digit, and not its slowest
//   TRANSPOSED     whether the pixels lie on the fine side of the stride, as in a transposed convolution
#pragma once

#include "../matmul/product.h"

#ifndef AXES
#define AXES 2
#define CHANNELS_LAST 0
#define TRANSPOSED 0
#endif

struct WindowAxis {
  Divisor pixels, taps, stride;
  long dilation;
  // Before the image.
  long padding;
  long image_extent, image_stride;
};

struct Window {
  // In a group.
  Divisor channels;
  long batch_stride, channel_stride;
  WindowAxis axes[3];
};

struct Place {
  // The image of a pixel, or the channel of a tap.
  Index plane;
  Index at[AXES];
};

inline Place pixel_place(constant Window& window, Index number) {
  Place place;
#pragma unroll
  for (int i = AXES - 1; i >= 0; --i) {
    constant WindowAxis& axis = window.axes[i];
    const Index digit = split_off(number, axis.pixels);
    place.at[i] = TRANSPOSED ? digit + Index(axis.padding) : digit * Index(axis.stride.value) - Index(axis.padding);
  }
  place.plane = number;
  return place;
}

// `number` counts the places of the kernel, and then the channels.
inline Place kernel_place(constant Window& window, Index number) {
  Place place;
#pragma unroll
  for (int i = AXES - 1; i >= 0; --i)
    place.at[i] = split_off(number, window.axes[i].taps) * Index(window.axes[i].dilation);
  place.plane = number;
  return place;
}

inline Place tap_place(constant Window& window, Index number) {
  if (!CHANNELS_LAST) return kernel_place(window, number);
  const Index channel = split_off(number, window.channels);
  Place place = kernel_place(window, number);
  place.plane = channel;
  return place;
}

// Where a pixel and a tap meet, if that is in the image, and not in its padding or between its elements.
struct Meeting {
  bool is_inside;
  Index at[AXES];

  Meeting(constant Window& window, Place pixel, Place tap) : is_inside(true) {
#pragma unroll
    for (int i = 0; i < AXES; ++i) {
      constant WindowAxis& axis = window.axes[i];
      at[i] = TRANSPOSED ? pixel.at[i] - tap.at[i] : pixel.at[i] + tap.at[i];
      is_inside &= at[i] >= 0;
      if (TRANSPOSED) {
        at[i] = max(at[i], Index(0));
        is_inside &= split_off(at[i], axis.stride) == 0;
      }
      is_inside &= at[i] < Index(axis.image_extent);
    }
  }

  Index offset(constant Window& window, Index image, Index channel) const {
    Index sum = image * Index(window.batch_stride) + channel * Index(window.channel_stride);
#pragma unroll
    for (int i = 0; i < AXES; ++i) sum += at[i] * Index(window.axes[i].image_stride);
    return sum;
  }
};

// A source, as ../matmul/tile_copy.h describes. Its packs run along the channels.
template <bool PixelIsOuter, int Width>
struct WindowSource {
  static constant constexpr bool kAlongInner = PixelIsOuter == bool(CHANNELS_LAST);
  static constant constexpr int kWidth = Width;

  constant Window& window;
  device const ELEMENT* image;

  Place outer(Index i) const { return PixelIsOuter ? pixel_place(window, i) : tap_place(window, i); }
  Place inner(Index k) const { return PixelIsOuter ? tap_place(window, k) : pixel_place(window, k); }

  Pack<ELEMENT, Width> load(Place outer, Place inner) const {
    const Place pixel = PixelIsOuter ? outer : inner;
    const Place tap = PixelIsOuter ? inner : outer;
    const Meeting meeting(window, pixel, tap);
    Pack<ELEMENT, Width> pack = {};
    if (meeting.is_inside) {
      pack = *pack_at<Width>(image, meeting.offset(window, pixel.plane, tap.plane));
    }
    return pack;
  }
};
