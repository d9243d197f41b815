// Usage: PROGRAM DEVICE PART... It reads the files that test_c_api.py puts in the current folder.
#include "check.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

metalloid_device* device;
metalloid_stream* stream;
const metalloid_device_info* device_info;

void check(bool holds, const char* condition, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: %s\n", file, line, condition);
  exit(1);
}

void check_error(metalloid_error* error, metalloid_status status, const char* words, const char* file, int line) {
  const char* message = metalloid_error_message(error);
  if (metalloid_error_status(error) != status || strstr(message, words) == NULL) {
    fprintf(stderr, "%s:%d: expected status %d with '%s', but got %d: %s\n", file, line, status, words,
            metalloid_error_status(error), message);
    exit(1);
  }
  metalloid_error_release(error);
}

void count_release(void* counter) { ++*(int*)counter; }

static const struct {
  const char* name;
  void (*run)(void);
} kParts[] = {
    {"devices", test_devices},
    {"buffers", test_buffers},
    {"libraries", test_libraries},
    {"launches", test_launches},
    {"threads", test_threads},
    {"tensors", test_tensors},
    {"ops", test_ops},
    {"profiling", test_profiling},
    {"custom_kernels", test_custom_kernels},
    {"no_memory", test_no_memory},
    {"decoder", test_decoder},
};

int main(int argc, char** argv) {
  CHECK(argc > 2);
  OK(metalloid_device_open(argv[1], &device));
  OK(metalloid_device_get_info(device, &device_info));
  OK(metalloid_stream_create(device, &stream));
  for (int argument = 2; argument < argc; ++argument) {
    size_t part = 0;
    while (part < COUNT(kParts) && strcmp(kParts[part].name, argv[argument]) != 0) ++part;
    CHECK(part < COUNT(kParts));
    kParts[part].run();
  }

  // Every handle has been released, so all of the device's memory must come back. The steps that a cancelled
  // generation had queued may still be running.
  metalloid_pool_usage usage = {.struct_size = sizeof usage};
  OK(metalloid_stream_synchronize(stream));
  metalloid_stream_release(stream);
  const time_t start = time(NULL);
  do {
    sched_yield();
    OK(metalloid_device_get_pool_usage(device, &usage));
  } while (usage.in_use != 0 && difftime(time(NULL), start) < 20);
  CHECK(usage.in_use == 0);
  metalloid_device_release(device);
  return 0;
}
