// What the tests of the C API share. The first failure ends the program.
#pragma once

#include <metalloid.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof(array)[0])
#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define OK(call) check_error((call), METALLOID_OK, "", __FILE__, __LINE__)
/// The call must fail with METALLOID_ERROR_status, and its message must contain `words`.
#define FAILS(call, status, words) check_error((call), METALLOID_ERROR_##status, (words), __FILE__, __LINE__)
#define SAME(text, expected) CHECK(strcmp((text), (expected)) == 0)
#define SIZE(x, y, z) ((metalloid_size3){(x), (y), (z)})

void check(bool holds, const char* condition, const char* file, int line);
void check_error(metalloid_error* error, metalloid_status status, const char* words, const char* file, int line);

/// A `metalloid_release_callback` that adds 1 to an `int`.
void count_release(void* counter);

/// The device under test, and a stream of its own.
extern metalloid_device* device;
extern metalloid_stream* stream;
extern const metalloid_device_info* device_info;

void test_devices(void);
void test_buffers(void);
void test_libraries(void);
void test_launches(void);
void test_threads(void);
void test_tensors(void);
void test_custom_kernels(void);
void test_ops(void);
void test_profiling(void);
void test_no_memory(void);
void test_decoder(void);
