#include <metalloid.h>
#include <stdio.h>
#include <stdlib.h>

static void check(metalloid_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", metalloid_error_message(error));
  metalloid_error_release(error);
  exit(1);
}

int main(void) {
  const char* source =
      "kernel void scale(device float* x, constant float& by, uint i [[thread_position_in_grid]]) { x[i] *= by; }";
  float values[] = {1, 2, 3, 4};
  const float by = 10;

  metalloid_device* device;
  metalloid_library* library;
  metalloid_pipeline* scale;
  check(metalloid_device_open(NULL, &device));
  check(metalloid_library_compile(device, source, NULL, NULL, &library));
  check(metalloid_pipeline_create(library, "scale", NULL, 0, &scale));

  metalloid_stream* stream;
  metalloid_buffer* x;
  check(metalloid_stream_default(device, &stream));
  check(metalloid_buffer_allocate(device, sizeof values, &x));
  check(metalloid_stream_write(stream, x, values, sizeof values));

  metalloid_launch* launch;
  check(metalloid_launch_create(scale, &launch));
  check(metalloid_launch_set_buffer(launch, 0, x));
  check(metalloid_launch_set_bytes(launch, 1, &by, sizeof by));
  check(metalloid_launch_set_threads(launch, (metalloid_size3){4, 1, 1}, (metalloid_size3){0, 0, 0}));
  check(metalloid_stream_dispatch(stream, launch));

  check(metalloid_stream_read(stream, values, x, sizeof values));
  for (int i = 0; i < 4; ++i) printf("%g\n", values[i]);

  metalloid_launch_release(launch);
  metalloid_buffer_release(x);
  metalloid_stream_release(stream);
  metalloid_pipeline_release(scale);
  metalloid_library_release(library);
  metalloid_device_release(device);
  return 0;
}
