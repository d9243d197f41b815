#include "check.h"

#include <pthread.h>

static const char kSource[] =
    "#include <metal_stdlib>\n"
    "using namespace metal;\n"
    "struct Inner { half2 pair; int values[3]; };\n"
    "struct Params { float scale; Inner inner; };\n"
    "constant int2 shift [[function_constant(3)]];\n"
    "kernel void scale(device float* x, constant Params& params, uint i [[thread_position_in_grid]]) {\n"
    "  x[i] = x[i] * params.scale + params.inner.values[2] + shift.y;\n"
    "}\n"
    "kernel void mirror(device float* x, threadgroup float* tile, uint i [[thread_position_in_grid]],\n"
    "                   uint lane [[thread_position_in_threadgroup]]) {\n"
    "  tile[lane] = x[i];\n"
    "  threadgroup_barrier(mem_flags::mem_threadgroup);\n"
    "  x[i] = tile[1 - lane];\n"
    "}\n";

typedef struct {
  float scale;
  uint16_t pair[2];
  int32_t values[3];
} Params;

/// The library is released before its pipeline is used.
static metalloid_pipeline* compile(const char* kernel) {
  const metalloid_value shift = {
      .name = "shift", .kind = METALLOID_VALUE_INTS, .integers = (int64_t[]){0, 100}, .count = 2};
  metalloid_library* library;
  metalloid_pipeline* pipeline;
  OK(metalloid_library_compile(device, kSource, NULL, NULL, &library));
  OK(metalloid_pipeline_create(library, kernel, &shift, 1, &pipeline));
  metalloid_library_release(library);
  return pipeline;
}

static metalloid_launch* launch_of(metalloid_pipeline* pipeline) {
  metalloid_launch* launch;
  OK(metalloid_launch_create(pipeline, &launch));
  metalloid_pipeline_release(pipeline);
  return launch;
}

static metalloid_buffer* upload(const metalloid_stream* on, const float values[4]) {
  metalloid_buffer* buffer;
  OK(metalloid_buffer_allocate(device, 16, &buffer));
  OK(metalloid_stream_write(on, buffer, values, 16));
  return buffer;
}

static bool holds(const metalloid_stream* on, const metalloid_buffer* buffer, const float expected[4]) {
  float values[4];
  OK(metalloid_stream_read(on, values, buffer, sizeof values));
  return memcmp(values, expected, sizeof values) == 0;
}

void test_devices(void) {
  CHECK(strchr(metalloid_version(), '.') != NULL);
  CHECK(metalloid_dtype_size(METALLOID_DTYPE_BFLOAT16) == 2 && metalloid_dtype_size(15) == 0);
  SAME(metalloid_dtype_name(METALLOID_DTYPE_UINT32), "uint32");
  SAME(metalloid_dtype_name(-1), "");

  size_t count;
  metalloid_device* other;
  const metalloid_device_info* info;
  OK(metalloid_device_count(&count));
  OK(metalloid_device_at(count - 1, &other));
  OK(metalloid_device_get_info(other, &info));
  SAME(info->id, "cpu");
  CHECK(info->compute_units > 0 && info->memory > 0 && info->max_threadgroup_memory >= 32768);
  metalloid_device_release(other);
  FAILS(metalloid_device_at(count, &other), INDEX, "no device");
  CHECK(other == NULL);
  FAILS(metalloid_device_open("tpu", &other), ARGUMENT, "'tpu'");
  FAILS(metalloid_device_open("cpu", NULL), ARGUMENT, "metalloid_device_open: the place for the result is NULL");

  metalloid_pool_usage usage = {0};
  FAILS(metalloid_device_get_pool_usage(device, &usage), ARGUMENT, "struct_size of 0");
  usage.struct_size = sizeof usage;
  OK(metalloid_device_set_pool_cap(device, 1 << 20));
  OK(metalloid_device_get_pool_usage(device, &usage));
  CHECK(usage.cap == 1 << 20 && usage.struct_size == sizeof usage);
}

void test_buffers(void) {
  metalloid_buffer* whole = upload(stream, (float[]){1, 2, 3, 4});
  metalloid_buffer *front, *back, *bad;
  const metalloid_buffer_info* info;
  OK(metalloid_buffer_slice(whole, 0, 8, &front));
  OK(metalloid_buffer_slice(whole, 8, 8, &back));
  OK(metalloid_stream_copy(stream, front, back));
  OK(metalloid_stream_fill(stream, back, 0));
  CHECK(holds(stream, whole, (float[]){3, 4, 0, 0}));

  float room[8] = {0};
  FAILS(metalloid_buffer_slice(whole, 8, SIZE_MAX, &bad), ARGUMENT, "does not fit");
  FAILS(metalloid_buffer_allocate(device, SIZE_MAX, &bad), OUT_OF_MEMORY, "");
  FAILS(metalloid_stream_write(stream, whole, room, sizeof room), ARGUMENT, "32");
  FAILS(metalloid_stream_write(stream, whole, NULL, 4), ARGUMENT, "NULL");
  FAILS(metalloid_stream_read(stream, room, whole, SIZE_MAX), ARGUMENT, "length");
  FAILS(metalloid_stream_copy(stream, front, whole), ARGUMENT, "16");
  OK(metalloid_stream_write(stream, whole, NULL, 0));

  int released = 0;
  metalloid_buffer *wrapped, *part;
  OK(metalloid_buffer_get_info(whole, &info));
  CHECK(info->size == 16);
  FAILS(metalloid_buffer_wrap(device, NULL, 16, count_release, &released, &bad), ARGUMENT, "NULL");
  FAILS(metalloid_buffer_wrap(NULL, info->address, 16, count_release, &released, &bad), ARGUMENT, "the device");
  OK(metalloid_buffer_wrap(device, info->address, 16, count_release, &released, &wrapped));
  OK(metalloid_buffer_slice(wrapped, 0, 4, &part));
  metalloid_buffer_release(wrapped);
  CHECK(released == 0);
  OK(metalloid_stream_fill(stream, part, 0));
  metalloid_buffer_release(part);
  CHECK(holds(stream, whole, (float[]){0, 4, 0, 0}));
  OK(metalloid_stream_synchronize(stream));
  CHECK(released == 1);

  metalloid_stream* eager;
  OK(metalloid_stream_create_eager(device, &eager));
  OK(metalloid_stream_copy(eager, back, front));
  CHECK(holds(eager, whole, (float[]){0, 4, 0, 4}));
  OK(metalloid_stream_fill(eager, back, 0));
  OK(metalloid_stream_synchronize(eager));
  metalloid_stream_release(eager);

  void* native;
  metalloid_stream* same;
  OK(metalloid_stream_get_native_handle(stream, &native));
  if (strcmp(device_info->backend, "cpu") == 0) {
    CHECK(native == NULL);
    FAILS(metalloid_stream_wrap(device, room, &same), ARGUMENT, "");
  } else {
    OK(metalloid_stream_wrap(device, native, &same));
    CHECK(holds(same, whole, (float[]){0, 4, 0, 0}));
    metalloid_stream_release(same);
  }
  metalloid_buffer_release(whole);
  metalloid_buffer_release(front);
  metalloid_buffer_release(back);
}

static void check_reflection(void) {
  metalloid_pipeline* pipeline = compile("scale");
  const metalloid_pipeline_info* info;
  OK(metalloid_pipeline_get_info(pipeline, &info));
  SAME(info->name, "scale");
  CHECK(info->argument_count == 2 && info->arguments[0]->writable && !info->arguments[0]->reference);
  const metalloid_argument_info* params = info->arguments[1];
  SAME(params->name, "params");
  CHECK(params->index == 1 && params->space == METALLOID_SPACE_CONSTANT && params->reference && !params->writable);
  CHECK(params->type->kind == METALLOID_TYPE_STRUCTURE && params->type->dtype == METALLOID_DTYPE_NONE);
  CHECK(params->type->size == sizeof(Params) && params->type->member_count == 2);
  const metalloid_type_info* inner = params->type->members[1];
  SAME(inner->field, "inner");
  CHECK(inner->offset == 4 && inner->members[0]->dtype == METALLOID_DTYPE_FLOAT16 && inner->members[0]->count == 2);
  const metalloid_type_info* values = inner->members[1];
  CHECK(values->kind == METALLOID_TYPE_ARRAY && values->count == 3 && values->offset == 4);
  CHECK(values->members[0]->dtype == METALLOID_DTYPE_INT32);
  metalloid_pipeline_release(pipeline);
}

static void check_compile_options(void) {
  // As a caller that was built for a later release has it.
  struct {
    metalloid_compile_options known;
    size_t later;
  } options;
  memset(&options, 0, sizeof options);
  options.known.struct_size = sizeof options;
  options.known.include_dirs = (const char*[]){"headers"};
  options.known.include_dir_count = 1;
  options.known.defines = (const char*[]){"NAME=named", "FLAG"};
  options.known.define_count = 2;
  options.known.dialect = METALLOID_DIALECT_NATIVE;
  const char* source =
      "#include <real.h>\n#warning careful\n#if FLAG == 1\nkernel void NAME(device real* x) {}\n#endif";

  metalloid_library* library;
  const metalloid_library_info* info;
  OK(metalloid_library_compile(device, source, NULL, &options.known, &library));
  OK(metalloid_library_get_info(library, &info));
  CHECK(info->kernel_count == 1 && info->warning_count == 1);
  SAME(info->kernel_names[0], "named");
  CHECK(info->warnings[0]->severity == METALLOID_SEVERITY_WARNING && info->warnings[0]->line == 2);
  metalloid_library_release(library);

  options.known.dialect = METALLOID_DIALECT_PORTABLE;
  FAILS(metalloid_library_compile(device, source, NULL, &options.known, &library), COMPILE, "double");
  options.known.math = 3;
  FAILS(metalloid_library_compile(device, source, NULL, &options.known, &library), ARGUMENT, "math mode cannot be 3");
  options.later = 1;
  FAILS(metalloid_library_compile(device, source, NULL, &options.known, &library), ARGUMENT, "does not have");
}

void test_libraries(void) {
  check_reflection();
  check_compile_options();

  metalloid_library* library;
  metalloid_error* error = metalloid_library_compile(device, "\nkernel void f() { oops; }", "my.metal", NULL, &library);
  const metalloid_diagnostic* first = metalloid_error_diagnostic(error, 0);
  CHECK(library == NULL && first != NULL && first->line == 2 && first->column == 19);
  CHECK(first->severity == METALLOID_SEVERITY_ERROR && metalloid_error_diagnostic(error, SIZE_MAX) == NULL);
  SAME(first->file, "my.metal");
  SAME(first->source_line, "kernel void f() { oops; }");
  FAILS(error, COMPILE, "my.metal:2:19");
  FAILS(metalloid_library_compile(device, NULL, "missing.metal", NULL, &library), ARGUMENT, "missing.metal");
  FAILS(metalloid_library_load(device, "saxpy.metal", &library), ARGUMENT, "saxpy.metal");

  const metalloid_library_info* info;
  for (int from_source = 0; from_source < 2; ++from_source) {
    OK(from_source ? metalloid_library_compile(device, NULL, "saxpy.metal", NULL, &library)
                   : metalloid_library_load(device, "saxpy.library", &library));
    OK(metalloid_library_get_info(library, &info));
    SAME(info->kernel_names[0], "saxpy");
    metalloid_library_release(library);
  }

  metalloid_pipeline* pipeline;
  OK(metalloid_library_compile(device, kSource, NULL, NULL, &library));
  OK(metalloid_library_get_info(library, &info));
  CHECK(info->constant_count == 1 && info->constants[0]->index == 3 && info->constants[0]->type->count == 2);
  FAILS(metalloid_pipeline_create(library, "scael", NULL, 0, &pipeline), ARGUMENT, "'scale'");
  metalloid_value constants[2] = {
      {.name = "shift", .kind = METALLOID_VALUE_FLOATS, .reals = (double[]){1, 0.5}, .count = 2}};
  FAILS(metalloid_pipeline_create(library, "scale", constants, 1, &pipeline), ARGUMENT, "cannot hold 0.5");
  FAILS(metalloid_pipeline_create(library, "scale", constants, 2, &pipeline), ARGUMENT, "no name");
  FAILS(metalloid_pipeline_create(library, "scale", constants, SIZE_MAX, &pipeline), ARGUMENT, "length");
  constants[1] = constants[0];
  FAILS(metalloid_pipeline_create(library, "scale", constants, 2, &pipeline), ARGUMENT, "'shift' twice");
  constants[0].kind = 99;
  FAILS(metalloid_pipeline_create(library, "scale", constants, 1, &pipeline), ARGUMENT, "'shift' must be");
  metalloid_library_release(library);
}

static void check_assertion(void) {
  const char* source = "#include <metal_stdlib>\nkernel void f(uint i [[thread_position_in_grid]]) { assert(i < 1); }";
  const metalloid_compile_options options = {.struct_size = sizeof options, .debug = true};
  metalloid_library* library;
  metalloid_pipeline* pipeline;
  OK(metalloid_library_compile(device, source, NULL, &options, &library));
  OK(metalloid_pipeline_create(library, "f", NULL, 0, &pipeline));
  metalloid_launch* launch = launch_of(pipeline);
  OK(metalloid_launch_set_threads(launch, SIZE(2, 1, 1), SIZE(2, 1, 1)));
  OK(metalloid_stream_dispatch(stream, launch));
  FAILS(metalloid_stream_synchronize(stream), ASSERTION, "i < 1");
  metalloid_launch_release(launch);
  metalloid_library_release(library);
}

void test_launches(void) {
  check_assertion();
  Params params = {.scale = 2, .values = {0, 0, 10}};
  metalloid_buffer* x = upload(stream, (float[]){1, 2, 3, 4});
  metalloid_launch* scale = launch_of(compile("scale"));
  OK(metalloid_launch_set_buffer(scale, 0, x));
  OK(metalloid_launch_set_threads(scale, SIZE(3, 1, 1), SIZE(0, 0, 0)));
  FAILS(metalloid_stream_dispatch(stream, scale), ARGUMENT, "'params'");
  FAILS(metalloid_launch_prewarm(scale), ARGUMENT, "'params'");
  FAILS(metalloid_launch_set_bytes(scale, 1, &params, 4), ARGUMENT, "needs 20 bytes");
  FAILS(metalloid_launch_set_buffer(scale, 0, NULL), ARGUMENT, "metalloid_launch_set_buffer: the buffer is NULL");
  FAILS(metalloid_launch_set_threads(scale, SIZE(3, 1, 1), SIZE(32, 0, 0)), ARGUMENT, "");
  OK(metalloid_launch_set_bytes(scale, 1, &params, sizeof params));
  params.scale = 0;
  OK(metalloid_launch_prewarm(scale));

  metalloid_event *start, *end;
  metalloid_stream* other;
  OK(metalloid_stream_default(device, &other));
  OK(metalloid_stream_record(stream, &start));
  OK(metalloid_stream_dispatch(stream, scale));
  OK(metalloid_stream_record(stream, &end));
  OK(metalloid_stream_wait(other, end));
  CHECK(holds(other, x, (float[]){112, 114, 116, 4}));
  bool done;
  double seconds;
  OK(metalloid_event_wait(end));
  OK(metalloid_event_done(end, &done));
  OK(metalloid_event_since(end, start, &seconds));
  CHECK(done && seconds >= 0);
  metalloid_event_release(start);
  metalloid_event_release(end);
  metalloid_stream_release(other);

  metalloid_launch* mirror = launch_of(compile("mirror"));
  OK(metalloid_launch_set_buffer(mirror, 0, x));
  FAILS(metalloid_launch_set_threadgroup_memory(mirror, 0, SIZE_MAX), ARGUMENT, "over the limit");
  OK(metalloid_launch_set_threadgroup_memory(mirror, 0, 16));
  OK(metalloid_launch_set_threadgroups(mirror, SIZE(2, 1, 1), SIZE(2, 1, 1)));

  metalloid_graph* graph;
  OK(metalloid_graph_create(device, &graph));
  OK(metalloid_graph_add(graph, mirror));
  OK(metalloid_stream_replay(stream, graph));
  FAILS(metalloid_graph_update(graph, 1, scale), ARGUMENT, "position 1");
  OK(metalloid_graph_update(graph, 0, scale));
  metalloid_launch_release(scale);
  metalloid_launch_release(mirror);
  OK(metalloid_stream_replay(stream, graph));
  metalloid_graph_release(graph);
  CHECK(holds(stream, x, (float[]){338, 334, 118, 116}));
  metalloid_buffer_release(x);
}

enum { kThreads = 4, kRounds = 200 };

/// Changes and dispatches a launch that other threads do too, and makes errors of its own.
static void* share_launch(void* launch) {
  const Params params = {.scale = 1};
  for (int round = 0; round < kRounds; ++round) {
    OK(metalloid_launch_set_bytes(launch, 1, &params, sizeof params));
    OK(metalloid_stream_dispatch(stream, launch));
    FAILS(metalloid_stream_dispatch(NULL, launch), ARGUMENT, "the stream is NULL");
  }
  metalloid_buffer* buffer;
  return metalloid_buffer_allocate(NULL, 1, &buffer);
}

void test_threads(void) {
  metalloid_buffer* x = upload(stream, (float[]){0, 0, 0, 0});
  metalloid_launch* launch = launch_of(compile("scale"));
  OK(metalloid_launch_set_buffer(launch, 0, x));
  OK(metalloid_launch_set_threads(launch, SIZE(1, 1, 1), SIZE(0, 0, 0)));
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i) CHECK(pthread_create(&threads[i], NULL, share_launch, launch) == 0);
  for (int i = 0; i < kThreads; ++i) {
    void* error;
    CHECK(pthread_join(threads[i], &error) == 0);
    FAILS(error, ARGUMENT, "the device is NULL");
  }
  CHECK(holds(stream, x, (float[]){100 * kThreads * kRounds, 0, 0, 0}));
  metalloid_launch_release(launch);
  metalloid_buffer_release(x);
}
