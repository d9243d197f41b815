#include "check.h"

#define TENSOR(handle) {.kind = METALLOID_VALUE_TENSOR, .tensor = (handle)}

static const int64_t kShape[] = {2, 3};
static const float kValues[] = {1, 2, 3, 4, 5, 6};

static metalloid_tensor* matrix(void) {
  metalloid_tensor* tensor;
  OK(metalloid_tensor_from_bytes(stream, METALLOID_DTYPE_FLOAT32, kShape, 2, kValues, sizeof kValues, &tensor));
  return tensor;
}

/// Whether the tensor has these elements of 4 bytes. It is released.
static bool was(metalloid_tensor* tensor, const void* expected, size_t count) {
  char values[64];
  OK(metalloid_tensor_read(tensor, values, 4 * count));
  metalloid_tensor_release(tensor);
  return memcmp(values, expected, 4 * count) == 0;
}

static void check_views(const metalloid_tensor* x) {
  metalloid_tensor *view, *dense;
  const metalloid_tensor_info* info;
  OK(metalloid_tensor_permute(x, (int64_t[]){-1, 0}, 2, &view));
  OK(metalloid_tensor_get_info(view, &info));
  CHECK(info->layout.ndim == 2 && info->layout.shape[0] == 3 && info->layout.strides[1] == 3 && !info->contiguous);
  CHECK(info->layout.dtype == METALLOID_DTYPE_FLOAT32 && info->nbytes == 24 && !info->read_only);
  SAME(info->device, device_info->id);
  OK(metalloid_tensor_contiguous(view, &dense));
  metalloid_tensor_release(view);
  OK(metalloid_tensor_reshape(dense, (int64_t[]){-1}, 1, &view));
  metalloid_tensor_release(dense);
  CHECK(was(view, (float[]){1, 4, 2, 5, 3, 6}, 6));

  OK(metalloid_tensor_slice(x, 1, INT64_MAX, INT64_MIN, -2, &view));
  CHECK(was(view, (float[]){3, 1, 6, 4}, 4));
  OK(metalloid_tensor_broadcast_to(x, (int64_t[]){2, 2, 3}, 3, &view));
  CHECK(was(view, (float[]){1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6}, 12));
  OK(metalloid_tensor_astype(x, METALLOID_DTYPE_INT32, &view));
  CHECK(was(view, (int32_t[]){1, 2, 3, 4, 5, 6}, 6));
  FAILS(metalloid_tensor_slice(x, 2, 0, 1, 1, &view), INDEX, "axis");
  FAILS(metalloid_tensor_reshape(x, (int64_t[]){4}, 1, &view), ARGUMENT, "(4,)");
  FAILS(metalloid_tensor_astype(x, METALLOID_DTYPE_NONE, &view), ARGUMENT, "dtype cannot be 0");
}

static void check_shared_memory(const metalloid_tensor* x) {
  metalloid_layout column = {.dtype = METALLOID_DTYPE_FLOAT32, .ndim = 1, .shape = kShape, .strides = kShape + 1};
  metalloid_tensor* view;
  metalloid_buffer* buffer;
  metalloid_stream* own;
  OK(metalloid_tensor_buffer(x, &buffer));
  OK(metalloid_tensor_stream(x, &own));
  OK(metalloid_tensor_from_buffer(own, buffer, &column, 2, &view));
  CHECK(was(view, (float[]){3, 6}, 2));
  FAILS(metalloid_tensor_from_buffer(own, buffer, &column, 3, &view), ARGUMENT, "from_buffer");
  metalloid_buffer_release(buffer);
  metalloid_stream_release(own);

  int released = 0;
  void* data;
  OK(metalloid_tensor_get_data(x, &data));
  FAILS(metalloid_tensor_wrap(stream, (char*)data + 1, &column, true, count_release, &released, &view), ARGUMENT,
        "aligned");
  OK(metalloid_tensor_wrap(stream, data, &column, true, count_release, &released, &view));
  FAILS(metalloid_tensor_copy_from(view, view), ARGUMENT, "read-only");
  CHECK(released == 0 && was(view, (float[]){1, 4}, 2));
  OK(metalloid_tensor_synchronize(x));
  CHECK(released == 1);
}

void test_tensors(void) {
  metalloid_tensor *x = matrix(), *y;
  check_views(x);
  check_shared_memory(x);

  OK(metalloid_tensor_empty(stream, METALLOID_DTYPE_INT32, kShape, 2, &y));
  OK(metalloid_tensor_copy_from(y, x));
  FAILS(metalloid_tensor_read(y, (char[8]){0}, 8), ARGUMENT, "24 bytes");
  CHECK(was(y, (int32_t[]){1, 2, 3, 4, 5, 6}, 6));
  OK(metalloid_tensor_from_bytes(stream, METALLOID_DTYPE_FLOAT32, NULL, 0, kValues, 4, &y));
  CHECK(was(y, kValues, 1));
  OK(metalloid_tensor_load_npy(stream, "values.npy", &y));
  CHECK(was(y, kValues, 6));

  metalloid_device* cpu;
  metalloid_stream* host;
  void* data;
  OK(metalloid_device_open("cpu", &cpu));
  OK(metalloid_stream_default(cpu, &host));
  OK(metalloid_tensor_to(x, host, &y));
  OK(metalloid_tensor_synchronize(y));
  OK(metalloid_tensor_get_data(y, &data));
  CHECK(memcmp(data, kValues, sizeof kValues) == 0);
  metalloid_device_release(cpu);
  metalloid_stream_release(host);
  metalloid_tensor_release(y);
  metalloid_tensor_release(x);

  const metalloid_dtype f32 = METALLOID_DTYPE_FLOAT32;
  FAILS(metalloid_tensor_load_npy(stream, "missing.npy", &y), FILE, "missing.npy");
  FAILS(metalloid_tensor_empty(stream, 15, kShape, 2, &y), ARGUMENT, "dtype cannot be 15");
  FAILS(metalloid_tensor_empty(stream, f32, NULL, 2, &y), ARGUMENT, "the shape is NULL");
  FAILS(metalloid_tensor_empty(stream, f32, kShape, SIZE_MAX, &y), ARGUMENT, "limit of 64");
  FAILS(metalloid_tensor_empty(stream, f32, (int64_t[]){-1}, 1, &y), ARGUMENT, "-1");
  FAILS(metalloid_tensor_empty(stream, f32, (int64_t[]){INT64_MAX, INT64_MAX}, 2, &y), ARGUMENT, "");
  FAILS(metalloid_tensor_from_bytes(stream, f32, kShape, 2, kValues, 20, &y), ARGUMENT, "24 bytes");
}

void test_custom_kernels(void) {
  metalloid_custom_kernel_definition definition = {.struct_size = sizeof definition,
                                                   .name = "affine",
                                                   .input_names = (const char*[]){"x", "by"},
                                                   .input_count = 2,
                                                   .output_names = (const char*[]){"y"},
                                                   .output_count = 1,
                                                   .source =
                                                       "uint i = thread_position_in_grid.x;"
                                                       "y[i] = T(twice(x[i]) * by + (ADD ? N : 0));",
                                                   .header = "float twice(float x) { return 2 * x; }"};
  metalloid_custom_kernel* kernel;
  OK(metalloid_custom_kernel_create(&definition, &kernel));

  metalloid_tensor *x = matrix(), *y;
  const metalloid_value inputs[] = {
      TENSOR(x), {.name = "by", .kind = METALLOID_VALUE_FLOAT, .real = 5.5, .dtype = METALLOID_DTYPE_INT32}};
  metalloid_value templates[] = {{.name = "T", .kind = METALLOID_VALUE_DTYPE, .dtype = METALLOID_DTYPE_INT32},
                                 {.name = "ADD", .kind = METALLOID_VALUE_BOOL, .integer = 1},
                                 {.name = "N", .kind = METALLOID_VALUE_INT, .integer = 7}};
  metalloid_layout output = {.dtype = METALLOID_DTYPE_INT32, .ndim = 2, .shape = kShape};
  metalloid_custom_kernel_call call = {.struct_size = sizeof call,
                                       .inputs = inputs,
                                       .input_count = 2,
                                       .outputs = &output,
                                       .output_count = 1,
                                       .grid = {5, 1, 1},
                                       .threadgroup = {32, 1, 1},
                                       .templates = templates,
                                       .template_count = 3,
                                       .init_value = &(metalloid_value){.kind = METALLOID_VALUE_INT, .integer = -1}};
  OK(metalloid_custom_kernel_run(kernel, &call, &y));
  CHECK(was(y, (int32_t[]){17, 27, 37, 47, 57, -1}, 6));

  call.template_count = 2;
  FAILS(metalloid_custom_kernel_run(kernel, &call, &y), COMPILE, "affine.source:1");
  CHECK(y == NULL);
  call.template_count = 3;
  templates[2].integer = INT64_MAX;
  FAILS(metalloid_custom_kernel_run(kernel, &call, &y), ARGUMENT, "'N'");
  output.strides = kShape;
  FAILS(metalloid_custom_kernel_run(kernel, &call, &y), ARGUMENT, "strides");
  metalloid_custom_kernel_release(kernel);
  metalloid_tensor_release(x);

  definition.input_names = (const char*[]){"x", NULL};
  FAILS(metalloid_custom_kernel_create(&definition, &kernel), ARGUMENT, "input_names");
}

static void check_registry(void) {
  size_t count;
  const metalloid_op_info *info, *found;
  OK(metalloid_op_count(&count));
  CHECK(count > 100);
  for (size_t i = 0; i < count; ++i) {
    OK(metalloid_op_at(i, &info));
    OK(metalloid_op_find(info->name, &found));
    CHECK(found == info);
  }
  FAILS(metalloid_op_at(count, &info), INDEX, "no op");
  FAILS(metalloid_op_find("matmull", &info), ARGUMENT, "'matmul'");
  OK(metalloid_op_find("cat", &info));
  CHECK(info->input_count == 1 && info->input_kinds[0] == METALLOID_INPUT_LIST && info->attribute_count == 1);
  SAME(info->attribute_names[0], "dim");
}

static void check_plan(const metalloid_tensor* x) {
  const metalloid_layout transposed = {METALLOID_DTYPE_FLOAT32, 2, (int64_t[]){3, 2}, (int64_t[]){1, 3}};
  const metalloid_value inputs[] = {TENSOR(x), {.kind = METALLOID_VALUE_LAYOUT, .layout = &transposed}};
  metalloid_op_call call = {.struct_size = sizeof call, .inputs = inputs, .input_count = 2};
  metalloid_plan* plan;
  const metalloid_plan_info* info;
  OK(metalloid_plan_create(device, "matmul", &call, &plan));
  OK(metalloid_plan_get_info(plan, &info));
  CHECK(info->output_count == 1 && info->outputs[0].shape[0] == 2 && info->outputs[0].shape[1] == 2);

  metalloid_buffer *in, *out, *small;
  metalloid_tensor* y;
  OK(metalloid_tensor_buffer(x, &in));
  OK(metalloid_buffer_allocate(device, 16, &out));
  OK(metalloid_buffer_slice(out, 0, 12, &small));
  FAILS(metalloid_plan_encode(plan, stream, (metalloid_buffer*[]){in, in}, 2, &small, 1), ARGUMENT, "16");
  FAILS(metalloid_plan_encode(plan, stream, (metalloid_buffer*[]){in, NULL}, 2, &out, 1), ARGUMENT, "NULL");
  OK(metalloid_plan_encode(plan, stream, (metalloid_buffer*[]){in, in}, 2, &out, 1));
  OK(metalloid_tensor_from_buffer(stream, out, &info->outputs[0], 0, &y));
  metalloid_buffer_release(in);
  metalloid_buffer_release(out);
  metalloid_buffer_release(small);
  metalloid_plan_release(plan);
  CHECK(was(y, (float[]){14, 32, 32, 77}, 4));

  FAILS(metalloid_op_run("matmul", &call, &y, 1, NULL), ARGUMENT, "kind is 10");
  call.variant = "fastest";
  FAILS(metalloid_plan_create(device, "matmul", &call, &plan), ARGUMENT, "'fastest'");
  call.variant = NULL;
  call.settings = &(metalloid_value){.name = "speed", .kind = METALLOID_VALUE_INT};
  call.setting_count = 1;
  FAILS(metalloid_plan_create(device, "matmul", &call, &plan), ARGUMENT, "'speed'");
}

void test_ops(void) {
  check_registry();
  metalloid_tensor *x = matrix(), *outputs[3];
  check_plan(x);

  metalloid_value inputs[] = {TENSOR(x), {.kind = METALLOID_VALUE_NONE}, {.kind = METALLOID_VALUE_FLOAT, .real = 2.5}};
  metalloid_op_call call = {.struct_size = sizeof call, .inputs = inputs, .input_count = 3};
  inputs[1].kind = METALLOID_VALUE_INT;
  OK(metalloid_op_run("clamp", &call, outputs, 1, NULL));
  CHECK(was(outputs[0], (float[]){1, 2, 2.5, 2.5, 2.5, 2.5}, 6));
  inputs[1] = (metalloid_value){.tensor = x};
  FAILS(metalloid_op_run("clamp", &call, outputs, 1, NULL), ARGUMENT, "no kind");
  inputs[1] = (metalloid_value){.kind = METALLOID_VALUE_FLOAT, .integer = 2};
  FAILS(metalloid_op_run("clamp", &call, outputs, 1, NULL), ARGUMENT, "must be in `real`");
  inputs[1] = (metalloid_value){.kind = METALLOID_VALUE_INT, .real = 2};
  FAILS(metalloid_op_run("clamp", &call, outputs, 1, NULL), ARGUMENT, "must be in `integer`");
  inputs[1] = (metalloid_value){.name = "max", .kind = METALLOID_VALUE_INT};
  FAILS(metalloid_op_run("clamp", &call, outputs, 1, NULL), ARGUMENT, "input 1 is 'min'");

  const metalloid_value absent[] = {TENSOR(x), TENSOR(x), {.kind = METALLOID_VALUE_NONE}};
  call.inputs = absent;
  OK(metalloid_op_run("linear", &call, outputs, 1, NULL));
  CHECK(was(outputs[0], (float[]){14, 32, 32, 77}, 4));

  size_t count;
  metalloid_value attributes[] = {{.name = "k", .kind = METALLOID_VALUE_INT, .integer = 1},
                                  {.name = "largest", .kind = METALLOID_VALUE_BOOL}};
  call.input_count = 1;
  call.attributes = attributes;
  call.attribute_count = 2;
  OK(metalloid_op_run("topk", &call, outputs, 3, &count));
  CHECK(count == 2 && outputs[2] == NULL && was(outputs[0], (float[]){1, 4}, 2));
  CHECK(was(outputs[1], (int64_t[]){0, 0}, 4));
  FAILS(metalloid_op_run("topk", &call, outputs, 1, &count), ARGUMENT, "has 2 output(s)");
  FAILS(metalloid_op_run("topk", &call, outputs, 3, NULL), ARGUMENT, "has 2 output(s)");
  CHECK(count == 0 && outputs[0] == NULL);
  attributes[0].kind = METALLOID_VALUE_TEXT;
  FAILS(metalloid_op_run("topk", &call, outputs, 3, &count), ARGUMENT, "text is NULL");

  attributes[0] =
      (metalloid_value){.name = "dim", .kind = METALLOID_VALUE_INTS, .integers = (int64_t[]){0}, .count = 1};
  attributes[1] = (metalloid_value){.name = "dtype", .kind = METALLOID_VALUE_DTYPE, .dtype = METALLOID_DTYPE_INT32};
  OK(metalloid_op_run("sum", &call, outputs, 1, NULL));
  CHECK(was(outputs[0], (int32_t[]){5, 7, 9}, 3));
  metalloid_tensor_release(x);
}

void test_profiling(void) {
  metalloid_profiler* profiler;
  metalloid_trace* trace;
  OK(metalloid_profiler_create(&profiler));
  OK(metalloid_trace_create(&trace));
  metalloid_tensor *x = matrix(), *y;
  const metalloid_value input = TENSOR(x);
  const metalloid_op_call call = {.struct_size = sizeof call, .inputs = &input, .input_count = 1};
  OK(metalloid_op_run("neg", &call, &y, 1, NULL));

  metalloid_profile *first, *second;
  const metalloid_profile_info* info;
  OK(metalloid_profiler_collect(profiler, &first));
  OK(metalloid_profiler_collect(profiler, &second));
  metalloid_profiler_release(profiler);
  OK(metalloid_profile_get_info(second, &info));
  CHECK(info->record_count == 0);
  OK(metalloid_profile_get_info(first, &info));
  size_t kernels = 0, bytes = 0;
  for (size_t i = 0; i < info->record_count; ++i) {
    const metalloid_profile_record* record = info->records[i];
    if (record->kind == METALLOID_WORK_TRANSFER) bytes += record->bytes;
    if (record->kind != METALLOID_WORK_KERNEL) continue;
    ++kernels;
    SAME(record->op, "neg");
    SAME(record->device, device_info->id);
    CHECK(record->start_seconds > 0 && record->duration_seconds > 0 && record->threads.x > 0);
  }
  CHECK(kernels == 1 && bytes == sizeof kValues);

  FAILS(metalloid_trace_write(trace, "missing/trace.json"), ARGUMENT, "missing/trace.json");
  OK(metalloid_trace_write(trace, "trace.json"));
  metalloid_trace_release(trace);
  metalloid_profile_release(first);
  metalloid_profile_release(second);
  metalloid_tensor_release(x);
  metalloid_tensor_release(y);
}

/// The copy of this list is a `new` that fails. Leak checkers stop the program there, so it is a part of its own.
void test_no_memory(void) {
  const metalloid_value list = {.name = "dim", .kind = METALLOID_VALUE_INTS, .integers = kShape, .count = 1ULL << 52};
  const metalloid_op_call call = {.struct_size = sizeof call, .attributes = &list, .attribute_count = 1};
  metalloid_tensor* y;
  for (int i = 0; i < 2; ++i) FAILS(metalloid_op_run("sum", &call, &y, 1, NULL), OUT_OF_MEMORY, "out of memory");
}
