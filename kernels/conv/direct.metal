// A convolution with one thread to each element of the result, in the order of its memory. `weights` has a dense row
// of taps for each channel of the result. Its macros are those of window.h.
#include "window.h"

struct Direct {
  long elements;
  // Of one image of the result.
  Divisor pixels;
  Divisor channels;
  Divisor channels_in_group;
  long kernel_places;
  // Negative if there is no bias.
  long bias_stride;
};

kernel void conv_direct(constant Direct& shape, constant Window& window, device const ELEMENT* image, device const ELEMENT* weights,
                        device const ELEMENT* bias, device ELEMENT* out, uint3 group [[threadgroup_position_in_grid]],
                        uint t [[thread_index_in_threadgroup]]) {
  const Index element = flat_group(group) * THREADS + Index(t);
  if (element >= Index(shape.elements)) return;
  Index rest = element;
  const Index within_image = CHANNELS_LAST ? 0 : split_off(rest, shape.pixels);
  const Index channel = split_off(rest, shape.channels);
  Place pixel = pixel_place(window, CHANNELS_LAST ? rest : within_image);
  if (!CHANNELS_LAST) pixel.plane = rest;

  const Index inputs = Index(window.channels.value);
  const Index places = Index(shape.kernel_places);
  const Index first_input = quotient(channel, shape.channels_in_group) * inputs;
  const Index row = channel * inputs * places;
  SUM sum = SUM(0);
  for (Index place = 0; place < places; ++place) {
    const Meeting meeting(window, pixel, kernel_place(window, place));
    // Padding is zeros, which an infinite weight turns into NaN. A transposed convolution has none.
    if (TRANSPOSED && !meeting.is_inside) continue;
    for (Index input = 0; input < inputs; ++input) {
      SUM value = SUM(0);
      if (meeting.is_inside) value = SUM(image[meeting.offset(window, pixel.plane, first_input + input)]);
      const Index tap = CHANNELS_LAST ? place * inputs + input : input * places + place;
      sum = multiply_add(value, SUM(weights[row + tap]), sum);
    }
  }
  if (shape.bias_stride >= 0) sum += SUM(bias[channel * Index(shape.bias_stride)]);
  out[element] = ELEMENT(sum);
}
