// Metalloid's C API, in C99. docs/c-api.md is its manual.
//
// Errors     A call returns NULL, or an error that you release. After an error, the handle that it was to give is NULL.
// Ownership  You own each handle that a call gives you, until you release it. Handles may be released in any order,
//            even with work queued, and releasing NULL does nothing. What a call gives as a pointer to const is
//            borrowed, and lasts as long as the handle that it came from. No call keeps a pointer of yours, except
//            those named `wrap`.
// Threads    Any thread may use any handle, and several may at once. Nothing is thread-local.
// Structs    One that starts with `struct_size` can grow: zero it, and set that field to its size. Zero is each field's
//            default. New fields lie past the old size, never in its padding. A borrowed struct can grow too. The other
//            structs never change.
// Text       UTF-8, ended by a zero byte.
#pragma once

// NOLINTBEGIN: this is C, and the checks are for C++
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct metalloid_error metalloid_error;
typedef struct metalloid_device metalloid_device;
typedef struct metalloid_buffer metalloid_buffer;
typedef struct metalloid_library metalloid_library;
typedef struct metalloid_pipeline metalloid_pipeline;
typedef struct metalloid_launch metalloid_launch;
typedef struct metalloid_stream metalloid_stream;
typedef struct metalloid_event metalloid_event;
typedef struct metalloid_graph metalloid_graph;
typedef struct metalloid_tensor metalloid_tensor;
typedef struct metalloid_custom_kernel metalloid_custom_kernel;
typedef struct metalloid_plan metalloid_plan;
typedef struct metalloid_profiler metalloid_profiler;
typedef struct metalloid_profile metalloid_profile;
typedef struct metalloid_trace metalloid_trace;
typedef struct metalloid_llm_model metalloid_llm_model;
typedef struct metalloid_llm_cache metalloid_llm_cache;
typedef struct metalloid_llm_generation metalloid_llm_generation;

#pragma GCC visibility push(default)

/// Of the library that is loaded, as "major.minor.patch".
const char* metalloid_version(void);

// Errors

/// Later releases may add values to this and to every other enumeration.
typedef int32_t metalloid_status;
enum {
  METALLOID_OK = 0,
  /// The caller made a mistake.
  METALLOID_ERROR_ARGUMENT = 1,
  /// The same, where an axis or an index is out of range.
  METALLOID_ERROR_INDEX = 2,
  /// The kernel's source is at fault.
  METALLOID_ERROR_COMPILE = 3,
  /// The device or its driver failed, or a kernel faulted on it.
  METALLOID_ERROR_DEVICE = 4,
  /// On the device or on the host. Both are still usable.
  METALLOID_ERROR_OUT_OF_MEMORY = 5,
  /// A kernel's thread failed an `assert`.
  METALLOID_ERROR_ASSERTION = 6,
  /// A bug in Metalloid.
  METALLOID_ERROR_INTERNAL = 7,
  /// Anything else, such as a thread that the system will not start.
  METALLOID_ERROR_OTHER = 8,
  /// A file of tensors or of a model cannot be read.
  METALLOID_ERROR_FILE = 9
};

typedef int32_t metalloid_severity;
enum { METALLOID_SEVERITY_NOTE = 0, METALLOID_SEVERITY_WARNING = 1, METALLOID_SEVERITY_ERROR = 2 };

/// One message of the compiler. Lines and columns count from 1; 0 means that there is no place.
typedef struct metalloid_diagnostic {
  metalloid_severity severity;
  const char* file;
  uint32_t line;
  uint32_t column;
  const char* message;
  const char* source_line;
} metalloid_diagnostic;

/// METALLOID_OK for NULL.
metalloid_status metalloid_error_status(const metalloid_error* error);
/// Empty for NULL. That of a compile error includes its diagnostics.
const char* metalloid_error_message(const metalloid_error* error);
/// NULL past the last one.
const metalloid_diagnostic* metalloid_error_diagnostic(const metalloid_error* error, size_t index);
void metalloid_error_release(metalloid_error* error);

// Values

typedef int32_t metalloid_dtype;
enum {
  METALLOID_DTYPE_NONE = 0,
  METALLOID_DTYPE_BOOL = 1,
  METALLOID_DTYPE_INT8 = 2,
  METALLOID_DTYPE_UINT8 = 3,
  METALLOID_DTYPE_INT16 = 4,
  METALLOID_DTYPE_UINT16 = 5,
  METALLOID_DTYPE_INT32 = 6,
  METALLOID_DTYPE_UINT32 = 7,
  METALLOID_DTYPE_INT64 = 8,
  METALLOID_DTYPE_UINT64 = 9,
  METALLOID_DTYPE_FLOAT16 = 10,
  METALLOID_DTYPE_BFLOAT16 = 11,
  METALLOID_DTYPE_FLOAT32 = 12,
  METALLOID_DTYPE_FLOAT64 = 13,
  METALLOID_DTYPE_COMPLEX64 = 14
};

/// Bytes in one element. 0 if there is no such type.
size_t metalloid_dtype_size(metalloid_dtype dtype);
/// NumPy's name for it: "bool", "float32". Empty if there is no such type.
const char* metalloid_dtype_name(metalloid_dtype dtype);

/// The extent of a grid or a threadgroup. Give all three: an unused one is 1.
typedef struct metalloid_size3 {
  uint32_t x;
  uint32_t y;
  uint32_t z;
} metalloid_size3;

/// What a tensor's elements are, and how they lie in memory.
typedef struct metalloid_layout {
  metalloid_dtype dtype;
  /// At most 64.
  size_t ndim;
  const int64_t* shape;
  /// In elements. They may be zero or negative. NULL is row-major order.
  const int64_t* strides;
} metalloid_layout;

/// Which fields of a `metalloid_value` are read.
typedef int32_t metalloid_value_kind;
enum {
  /// None: an optional input that is left out.
  METALLOID_VALUE_NONE = 0,
  /// `integer`, which is true unless it is 0.
  METALLOID_VALUE_BOOL = 1,
  /// `integer`.
  METALLOID_VALUE_INT = 2,
  /// `integer`, as the bits of a `uint64_t`.
  METALLOID_VALUE_UINT = 3,
  /// `real`.
  METALLOID_VALUE_FLOAT = 4,
  /// `text`.
  METALLOID_VALUE_TEXT = 5,
  /// `dtype`.
  METALLOID_VALUE_DTYPE = 6,
  /// `count` of `integers`.
  METALLOID_VALUE_INTS = 7,
  /// `count` of `reals`.
  METALLOID_VALUE_FLOATS = 8,
  /// `tensor`.
  METALLOID_VALUE_TENSOR = 9,
  /// `layout`, which stands for a tensor in a plan.
  METALLOID_VALUE_LAYOUT = 10
};

/// An input, an attribute, a setting, a function constant or a template argument.
typedef struct metalloid_value {
  /// Inputs go by their order. One needs no name, and may not have that of another.
  const char* name;
  metalloid_value_kind kind;
  /// A number that is an input is converted to this, unless it is METALLOID_DTYPE_NONE.
  metalloid_dtype dtype;
  int64_t integer;
  double real;
  const char* text;
  const int64_t* integers;
  const double* reals;
  size_t count;
  const metalloid_tensor* tensor;
  const metalloid_layout* layout;
} metalloid_value;

// Devices

typedef struct metalloid_device_info {
  /// What `metalloid_device_open` takes: "cpu", "cuda:0", "metal:0".
  const char* id;
  /// "cpu", "cuda" or "metal".
  const char* backend;
  const char* name;
  /// "avx2", "sm_90", "applegpu_g14g".
  const char* architecture;
  /// Cores, or multiprocessors. Metal does not tell: 0.
  uint32_t compute_units;
  size_t memory;
  size_t max_threadgroup_memory;
} metalloid_device_info;

typedef struct metalloid_pool_usage {
  size_t struct_size;
  size_t in_use;
  size_t peak_in_use;
  /// Freed, and kept for reuse.
  size_t cached;
  /// The most that is kept for reuse.
  size_t cap;
} metalloid_pool_usage;

metalloid_error* metalloid_device_count(size_t* count);
/// The best device is the first, and the CPU the last.
metalloid_error* metalloid_device_at(size_t index, metalloid_device** device);
/// "cpu", "cuda", "cuda:N", "metal" or "metal:N". NULL is the best device.
metalloid_error* metalloid_device_open(const char* id, metalloid_device** device);
metalloid_error* metalloid_device_get_info(const metalloid_device* device, const metalloid_device_info** info);
metalloid_error* metalloid_device_get_pool_usage(const metalloid_device* device, metalloid_pool_usage* usage);
metalloid_error* metalloid_device_set_pool_cap(const metalloid_device* device, size_t bytes);
void metalloid_device_release(metalloid_device* device);

// Buffers

/// Tells you that wrapped memory is no longer used. It is called once, on any thread, if the wrapping succeeded. It
/// must not call Metalloid.
typedef void (*metalloid_release_callback)(void* context);

typedef struct metalloid_buffer_info {
  /// A host pointer on the CPU and on Metal, a `CUdeviceptr` on NVIDIA.
  void* address;
  size_t size;
} metalloid_buffer_info;

/// Its contents are undefined.
metalloid_error* metalloid_buffer_allocate(const metalloid_device* device, size_t size, metalloid_buffer** buffer);
/// Shares your memory on that device. `release` may be NULL.
metalloid_error* metalloid_buffer_wrap(const metalloid_device* device, void* address, size_t size,
                                       metalloid_release_callback release, void* context, metalloid_buffer** buffer);
/// Shares `size` bytes, from `offset` on.
metalloid_error* metalloid_buffer_slice(const metalloid_buffer* buffer, size_t offset, size_t size,
                                        metalloid_buffer** slice);
metalloid_error* metalloid_buffer_get_info(const metalloid_buffer* buffer, const metalloid_buffer_info** info);
void metalloid_buffer_release(metalloid_buffer* buffer);

// Libraries, and their kernels

typedef int32_t metalloid_math_mode;
enum { METALLOID_MATH_SAFE = 0, METALLOID_MATH_RELAXED = 1, METALLOID_MATH_FAST = 2 };

typedef int32_t metalloid_dialect;
enum {
  /// Refuses what Apple's compiler refuses.
  METALLOID_DIALECT_PORTABLE = 0,
  /// Also allows `double`, inline PTX and the device's own limits.
  METALLOID_DIALECT_NATIVE = 1
};

typedef struct metalloid_compile_options {
  size_t struct_size;
  const char* const* include_dirs;
  size_t include_dir_count;
  /// Each is "NAME=VALUE", or "NAME" for a value of 1.
  const char* const* defines;
  size_t define_count;
  metalloid_math_mode math;
  metalloid_dialect dialect;
  /// Lets NVIDIA's tensor cores multiply float `simdgroup_matrix` values, which rounds them to 11 bits first.
  bool tf32;
  /// Makes `assert` live.
  bool debug;
} metalloid_compile_options;

typedef int32_t metalloid_type_kind;
enum {
  /// `void`, or a type whose contents the host cannot fill in.
  METALLOID_TYPE_OPAQUE = 0,
  /// Also enumerations and atomics.
  METALLOID_TYPE_SCALAR = 1,
  /// Packed or not: `size` tells.
  METALLOID_TYPE_VECTOR = 2,
  /// `count` columns, each laid out as `members[0]`.
  METALLOID_TYPE_MATRIX = 3,
  /// `count` elements, each laid out as `members[0]`.
  METALLOID_TYPE_ARRAY = 4,
  /// `members` are its fields, inherited ones included.
  METALLOID_TYPE_STRUCTURE = 5
};

/// The memory layout of an MSL type.
typedef struct metalloid_type_info {
  metalloid_type_kind kind;
  /// The component type of a scalar, vector or matrix, and else METALLOID_DTYPE_NONE.
  metalloid_dtype dtype;
  /// As MSL spells it: "half4", "MatrixParams".
  const char* name;
  size_t size;
  size_t alignment;
  /// Components, columns or elements.
  size_t count;
  const struct metalloid_type_info* const* members;
  size_t member_count;
  /// For a field of a structure: its name, and its offset in bytes from the start of that structure.
  const char* field;
  size_t offset;
} metalloid_type_info;

typedef int32_t metalloid_address_space;
enum { METALLOID_SPACE_DEVICE = 0, METALLOID_SPACE_CONSTANT = 1, METALLOID_SPACE_THREADGROUP = 2 };

/// An argument that the host binds. Built-in positions are not listed.
typedef struct metalloid_argument_info {
  const char* name;
  metalloid_address_space space;
  /// The buffer index, or the threadgroup index for METALLOID_SPACE_THREADGROUP.
  uint32_t index;
  bool writable;
  /// A reference needs one whole `type`; a pointer takes any number.
  bool reference;
  /// What the pointer or reference refers to.
  const metalloid_type_info* type;
} metalloid_argument_info;

/// A `[[function_constant]]` declaration.
typedef struct metalloid_constant_info {
  const char* name;
  uint32_t index;
  const metalloid_type_info* type;
} metalloid_constant_info;

typedef struct metalloid_library_info {
  /// In source order.
  const char* const* kernel_names;
  size_t kernel_count;
  const metalloid_constant_info* const* constants;
  size_t constant_count;
  const metalloid_diagnostic* const* warnings;
  size_t warning_count;
} metalloid_library_info;

typedef struct metalloid_pipeline_info {
  /// The kernel's.
  const char* name;
  /// Those that exist under the pipeline's constants, in the order of the signature.
  const metalloid_argument_info* const* arguments;
  size_t argument_count;
  uint32_t max_threads_per_threadgroup;
  size_t static_threadgroup_memory;
} metalloid_pipeline_info;

/// Diagnostics call the source `path`, and `#include "..."` looks in its folder first. With no `source`, the text is
/// read from `path`. Otherwise `path` may be NULL, as may `options`.
metalloid_error* metalloid_library_compile(const metalloid_device* device, const char* source, const char* path,
                                           const metalloid_compile_options* options, metalloid_library** library);
/// Opens a file that `metalloid compile -o` wrote, or on Metal a `.metallib`.
metalloid_error* metalloid_library_load(const metalloid_device* device, const char* path, metalloid_library** library);
metalloid_error* metalloid_library_get_info(const metalloid_library* library, const metalloid_library_info** info);
void metalloid_library_release(metalloid_library* library);

/// One kernel, with its function constants set. Each is a number, or a list for a vector.
metalloid_error* metalloid_pipeline_create(const metalloid_library* library, const char* kernel,
                                           const metalloid_value* constants, size_t constant_count,
                                           metalloid_pipeline** pipeline);
metalloid_error* metalloid_pipeline_get_info(const metalloid_pipeline* pipeline, const metalloid_pipeline_info** info);
void metalloid_pipeline_release(metalloid_pipeline* pipeline);

// Launches. Dispatching copies one, so it can be changed and used again. It keeps its buffers alive.

metalloid_error* metalloid_launch_create(const metalloid_pipeline* pipeline, metalloid_launch** launch);
metalloid_error* metalloid_launch_set_buffer(metalloid_launch* launch, uint32_t index, const metalloid_buffer* buffer);
/// Binds a copy of up to 4 KiB to a read-only argument.
metalloid_error* metalloid_launch_set_bytes(metalloid_launch* launch, uint32_t index, const void* bytes, size_t size);
/// Sets the length of a `[[threadgroup(index)]]` argument.
metalloid_error* metalloid_launch_set_threadgroup_memory(metalloid_launch* launch, uint32_t index, size_t size);
/// Runs exactly `grid` threads; groups at the edge are smaller. For a `threadgroup` of all zeros, a size is picked.
metalloid_error* metalloid_launch_set_threads(metalloid_launch* launch, metalloid_size3 grid,
                                              metalloid_size3 threadgroup);
/// Runs `groups` whole threadgroups.
metalloid_error* metalloid_launch_set_threadgroups(metalloid_launch* launch, metalloid_size3 groups,
                                                   metalloid_size3 threadgroup);
/// Generates the launch's machine code now, so that no dispatch has to.
metalloid_error* metalloid_launch_prewarm(const metalloid_launch* launch);
void metalloid_launch_release(metalloid_launch* launch);

// Graphs: launches that are recorded once and replayed in order, at less cost.

metalloid_error* metalloid_graph_create(const metalloid_device* device, metalloid_graph** graph);
/// Appends a copy of the launch. Positions count from 0.
metalloid_error* metalloid_graph_add(metalloid_graph* graph, const metalloid_launch* launch);
/// Replays that are already queued are not affected.
metalloid_error* metalloid_graph_update(metalloid_graph* graph, size_t position, const metalloid_launch* launch);
void metalloid_graph_release(metalloid_graph* graph);

// Streams: ordered queues of work. Calls return before the work is done, unless they say otherwise.

/// A handle to the device's default stream.
metalloid_error* metalloid_stream_default(const metalloid_device* device, metalloid_stream** stream);
metalloid_error* metalloid_stream_create(const metalloid_device* device, metalloid_stream** stream);
/// For a caller that waits after each piece of work. On the CPU, it may run brief work on the caller's thread.
metalloid_error* metalloid_stream_create_eager(const metalloid_device* device, metalloid_stream** stream);
/// Shares your `CUstream`, which must outlive all that uses the result, or your `MTLCommandQueue`.
metalloid_error* metalloid_stream_wrap(const metalloid_device* device, void* native_handle, metalloid_stream** stream);
/// The `CUstream` on NVIDIA, the `MTLCommandQueue` on Metal, and NULL on the CPU.
metalloid_error* metalloid_stream_get_native_handle(const metalloid_stream* stream, void** native_handle);
metalloid_error* metalloid_stream_dispatch(const metalloid_stream* stream, const metalloid_launch* launch);
metalloid_error* metalloid_stream_replay(const metalloid_stream* stream, const metalloid_graph* graph);
/// Copies from the host to the start of `to`. You may reuse `from` as soon as this returns.
metalloid_error* metalloid_stream_write(const metalloid_stream* stream, const metalloid_buffer* to, const void* from,
                                        size_t size);
/// Waits for earlier work, then copies from the start of `from` to the host.
metalloid_error* metalloid_stream_read(const metalloid_stream* stream, void* to, const metalloid_buffer* from,
                                       size_t size);
/// Copies all of `from` to the start of `to`.
metalloid_error* metalloid_stream_copy(const metalloid_stream* stream, const metalloid_buffer* to,
                                       const metalloid_buffer* from);
metalloid_error* metalloid_stream_fill(const metalloid_stream* stream, const metalloid_buffer* to, uint8_t byte);
/// Marks the point after the work queued so far.
metalloid_error* metalloid_stream_record(const metalloid_stream* stream, metalloid_event** event);
/// Makes later work on this stream wait for the event.
metalloid_error* metalloid_stream_wait(const metalloid_stream* stream, const metalloid_event* event);
/// Waits for all queued work, and fails if any of it did.
metalloid_error* metalloid_stream_synchronize(const metalloid_stream* stream);
void metalloid_stream_release(metalloid_stream* stream);

metalloid_error* metalloid_event_done(const metalloid_event* event, bool* done);
metalloid_error* metalloid_event_wait(const metalloid_event* event);
/// The device time from `start` to `event`. Waits for both.
metalloid_error* metalloid_event_since(const metalloid_event* event, const metalloid_event* start, double* seconds);
void metalloid_event_release(metalloid_event* event);

// Tensors. One belongs to the stream that it was made on, and calls on tensors order themselves across streams.
// `stream` may be NULL: then work goes to the stream of its first tensor, or else to the best device.

typedef struct metalloid_tensor_info {
  /// Its strides are filled in.
  metalloid_layout layout;
  /// Of the elements, as `metalloid_tensor_read` gives them.
  size_t nbytes;
  /// Of the element at index (0, ..., 0) in the tensor's buffer, in elements.
  int64_t offset;
  /// The device's id.
  const char* device;
  bool contiguous;
  bool read_only;
} metalloid_tensor_info;

/// A row-major tensor of undefined elements.
metalloid_error* metalloid_tensor_empty(const metalloid_stream* stream, metalloid_dtype dtype, const int64_t* shape,
                                        size_t ndim, metalloid_tensor** tensor);
/// Copies `size` bytes of row-major elements from the host.
metalloid_error* metalloid_tensor_from_bytes(const metalloid_stream* stream, metalloid_dtype dtype,
                                             const int64_t* shape, size_t ndim, const void* bytes, size_t size,
                                             metalloid_tensor** tensor);
/// Shares a buffer. The element at index (0, ..., 0) lies `offset` elements into it.
metalloid_error* metalloid_tensor_from_buffer(const metalloid_stream* stream, const metalloid_buffer* buffer,
                                              const metalloid_layout* layout, int64_t offset,
                                              metalloid_tensor** tensor);
/// Shares your memory on the device of `stream`, which must be given. `data` is the element at index (0, ..., 0).
/// `release` may be NULL.
metalloid_error* metalloid_tensor_wrap(const metalloid_stream* stream, void* data, const metalloid_layout* layout,
                                       bool read_only, metalloid_release_callback release, void* context,
                                       metalloid_tensor** tensor);
/// Reads a NumPy `.npy` file.
metalloid_error* metalloid_tensor_load_npy(const metalloid_stream* stream, const char* path, metalloid_tensor** tensor);
metalloid_error* metalloid_tensor_get_info(const metalloid_tensor* tensor, const metalloid_tensor_info** info);
/// The address of the element at index (0, ..., 0), as in `metalloid_buffer_info`. It does not wait for queued work.
metalloid_error* metalloid_tensor_get_data(const metalloid_tensor* tensor, void** data);
/// A handle to all the memory that it shares with its views. Work on that should go to the tensor's stream.
/// A buffer is never read-only: if the tensor is, it is up to you not to write it.
metalloid_error* metalloid_tensor_buffer(const metalloid_tensor* tensor, metalloid_buffer** buffer);
/// A handle to its stream.
metalloid_error* metalloid_tensor_stream(const metalloid_tensor* tensor, metalloid_stream** stream);

/// One extent may be -1. The result is a view, unless no strides can describe it.
metalloid_error* metalloid_tensor_reshape(const metalloid_tensor* tensor, const int64_t* shape, size_t ndim,
                                          metalloid_tensor** result);
/// A view. A negative axis counts from the end.
metalloid_error* metalloid_tensor_permute(const metalloid_tensor* tensor, const int64_t* axes, size_t ndim,
                                          metalloid_tensor** result);
/// A view, as Python's `start:stop:step`. Bounds are clamped, so INT64_MIN and INT64_MAX stand for the two ends.
metalloid_error* metalloid_tensor_slice(const metalloid_tensor* tensor, int64_t axis, int64_t start, int64_t stop,
                                        int64_t step, metalloid_tensor** result);
/// A view.
metalloid_error* metalloid_tensor_broadcast_to(const metalloid_tensor* tensor, const int64_t* shape, size_t ndim,
                                               metalloid_tensor** result);
// These three share the tensor's memory if there is nothing to change.
metalloid_error* metalloid_tensor_contiguous(const metalloid_tensor* tensor, metalloid_tensor** result);
metalloid_error* metalloid_tensor_astype(const metalloid_tensor* tensor, metalloid_dtype dtype,
                                         metalloid_tensor** result);
/// To the device of `stream`, which must be given.
metalloid_error* metalloid_tensor_to(const metalloid_tensor* tensor, const metalloid_stream* stream,
                                     metalloid_tensor** result);

/// Overwrites the elements. `source` is broadcast and converted, may be on any device, and may overlap `tensor`.
metalloid_error* metalloid_tensor_copy_from(const metalloid_tensor* tensor, const metalloid_tensor* source);
/// Waits, then copies the elements to the host in row-major order. `size` must be the tensor's `nbytes`.
metalloid_error* metalloid_tensor_read(const metalloid_tensor* tensor, void* to, size_t size);
/// Waits for the work that writes it, and fails if any did.
metalloid_error* metalloid_tensor_synchronize(const metalloid_tensor* tensor);
void metalloid_tensor_release(metalloid_tensor* tensor);

// Custom kernels: a body alone, whose signature is written for it, as by MLX's `metal_kernel`.

typedef struct metalloid_custom_kernel_definition {
  size_t struct_size;
  const char* name;
  const char* const* input_names;
  size_t input_count;
  const char* const* output_names;
  size_t output_count;
  /// The body.
  const char* source;
  /// What comes before the kernel.
  const char* header;
  const metalloid_compile_options* options;
  /// Passes an input that is not row-major as it is, in place of a copy.
  bool strided_inputs;
  bool atomic_outputs;
} metalloid_custom_kernel_definition;

typedef struct metalloid_custom_kernel_call {
  size_t struct_size;
  /// Tensors and numbers.
  const metalloid_value* inputs;
  size_t input_count;
  /// With no strides.
  const metalloid_layout* outputs;
  size_t output_count;
  /// In threads.
  metalloid_size3 grid;
  metalloid_size3 threadgroup;
  /// Booleans, integers and dtypes.
  const metalloid_value* templates;
  size_t template_count;
  /// A number that fills every output first. Otherwise they start undefined.
  const metalloid_value* init_value;
  const metalloid_stream* stream;
} metalloid_custom_kernel_call;

/// It is compiled at the first call with each device, set of types and template arguments.
metalloid_error* metalloid_custom_kernel_create(const metalloid_custom_kernel_definition* definition,
                                                metalloid_custom_kernel** kernel);
/// Queues the kernel, and puts `call->output_count` new tensors in `outputs`.
metalloid_error* metalloid_custom_kernel_run(const metalloid_custom_kernel* kernel,
                                             const metalloid_custom_kernel_call* call, metalloid_tensor** outputs);
void metalloid_custom_kernel_release(metalloid_custom_kernel* kernel);

// Ops, by name

typedef int32_t metalloid_input_kind;
enum {
  METALLOID_INPUT_ARRAY = 0,
  METALLOID_INPUT_OPTIONAL_ARRAY = 1,
  METALLOID_INPUT_ARRAY_OR_NUMBER = 2,
  /// Any number of arrays, from one. Only the last input can be a list.
  METALLOID_INPUT_LIST = 3
};

typedef struct metalloid_op_info {
  const char* name;
  const char* const* input_names;
  const metalloid_input_kind* input_kinds;
  size_t input_count;
  const char* const* attribute_names;
  size_t attribute_count;
} metalloid_op_info;

typedef struct metalloid_op_call {
  size_t struct_size;
  /// Tensors (or layouts, for a plan), numbers and METALLOID_VALUE_NONE.
  const metalloid_value* inputs;
  size_t input_count;
  /// Booleans, integers, floats, texts, dtypes and lists of integers.
  const metalloid_value* attributes;
  size_t attribute_count;
  /// Forces a variant. Otherwise the tuning database picks one, or else the op's own rule.
  const char* variant;
  /// Integers that override the variant's suggested launch.
  const metalloid_value* settings;
  size_t setting_count;
  /// A plan does not use it.
  const metalloid_stream* stream;
  /// Lets the op round float32 values to half, and compute with those.
  bool half_precision;
  /// Computes float64 with integers, as on Apple's GPUs, on any device.
  bool software_float64;
} metalloid_op_call;

typedef struct metalloid_plan_info {
  const char* variant;
  /// Their strides are filled in, and leave no gaps. They need not be row-major.
  const metalloid_layout* outputs;
  size_t output_count;
  /// What each run takes from the device's pool.
  size_t scratch_bytes;
} metalloid_plan_info;

metalloid_error* metalloid_op_count(size_t* count);
/// In the order of their names. What this and `metalloid_op_find` give lasts as long as the process.
metalloid_error* metalloid_op_at(size_t index, const metalloid_op_info** info);
metalloid_error* metalloid_op_find(const char* op, const metalloid_op_info** info);
/// Queues the op, and puts its `*count` new tensors in `outputs`. It is an error if there are more than `capacity`.
/// `count` may be NULL, and then there must be exactly `capacity`.
metalloid_error* metalloid_op_run(const char* op, const metalloid_op_call* call, metalloid_tensor** outputs,
                                  size_t capacity, size_t* count);

/// Checks a call, and picks its variant and launch, with no memory and no work. Keep it for calls that are alike.
metalloid_error* metalloid_plan_create(const metalloid_device* device, const char* op, const metalloid_op_call* call,
                                       metalloid_plan** plan);
metalloid_error* metalloid_plan_get_info(const metalloid_plan* plan, const metalloid_plan_info** info);
/// Queues the op on your buffers: one for each input that is an array, and one for each output. A buffer starts at its
/// lowest element, which is the first unless a stride is negative.
metalloid_error* metalloid_plan_encode(const metalloid_plan* plan, const metalloid_stream* stream,
                                       metalloid_buffer* const* inputs, size_t input_count,
                                       metalloid_buffer* const* outputs, size_t output_count);
void metalloid_plan_release(metalloid_plan* plan);

// Profiling. A profiler or a trace keeps a record of the work that any thread queues while it exists.

typedef int32_t metalloid_work_kind;
enum { METALLOID_WORK_KERNEL = 0, METALLOID_WORK_GRAPH = 1, METALLOID_WORK_TRANSFER = 2, METALLOID_WORK_COMPILE = 3 };

typedef struct metalloid_profile_record {
  metalloid_work_kind kind;
  /// The kernel; "graph"; "write", "read", "copy" or "fill"; or a step of the compiler and its subject.
  const char* name;
  /// The device's id. Empty for a compile, which runs on the host.
  const char* device;
  /// Tells a device's streams apart (0 is the default stream), or the threads that compile.
  uint64_t track;
  /// On the host's monotonic clock.
  double start_seconds;
  /// Measured on the device.
  double duration_seconds;
  /// Of a kernel.
  metalloid_size3 threads;
  metalloid_size3 threadgroup;
  /// Of a transfer.
  size_t bytes;
  /// Of a kernel or a transfer that is a step of an op. Otherwise they are empty.
  const char* op;
  const char* variant;
} metalloid_profile_record;

typedef struct metalloid_profile_info {
  const metalloid_profile_record* const* records;
  size_t record_count;
} metalloid_profile_info;

metalloid_error* metalloid_profiler_create(metalloid_profiler** profiler);
/// Waits for the work queued so far, and takes the records that have gathered since the last call.
metalloid_error* metalloid_profiler_collect(metalloid_profiler* profiler, metalloid_profile** profile);
void metalloid_profiler_release(metalloid_profiler* profiler);
metalloid_error* metalloid_profile_get_info(const metalloid_profile* profile, const metalloid_profile_info** info);
void metalloid_profile_release(metalloid_profile* profile);

metalloid_error* metalloid_trace_create(metalloid_trace** trace);
/// Waits for the work queued so far, and writes it in the Trace Event JSON format, for Perfetto.
metalloid_error* metalloid_trace_write(const metalloid_trace* trace, const char* path);
void metalloid_trace_release(metalloid_trace* trace);

// The decoder, for Llama, Qwen2.5, Qwen3 and Gemma3. It takes and gives token ids.

typedef struct metalloid_llm_load_options {
  size_t struct_size;
  /// By default, the best.
  const metalloid_device* device;
  /// Of the weights and the cache: float32, float16 or bfloat16. By default, the one that the weights have.
  metalloid_dtype dtype;
  /// 4 or 8 quantises the matrices while they load.
  int32_t bits;
  /// The weights that share a scale, if `bits` is given: 32, 64 or 128. By default, 64.
  int32_t group_size;
} metalloid_llm_load_options;

typedef struct metalloid_llm_model_info {
  /// "llama", "qwen2", "qwen3" or "gemma3_text".
  const char* architecture;
  /// The device's id.
  const char* device;
  metalloid_dtype dtype;
  /// The fewest that any matrix has, or 0 if none is quantised.
  int32_t bits;
  int64_t vocabulary;
  /// The most tokens in a prompt and its answer together.
  int64_t context;
  const int32_t* stop_tokens;
  size_t stop_token_count;
  size_t weight_bytes;
} metalloid_llm_model_info;

/// One sequence to continue.
typedef struct metalloid_llm_request {
  size_t struct_size;
  const int32_t* prompt;
  size_t prompt_count;
  /// 0 stands for 256. Fewer come if a stop token does, or the context ends.
  int64_t max_tokens;
  /// 0 takes the likeliest token. Otherwise the logits are divided by it, and then `top_k` and `top_p` apply in turn.
  float temperature;
  /// Draws from this many of the likeliest tokens. By default, from all.
  int32_t top_k;
  /// Draws from the fewest likeliest tokens that have this much of the probability. 0 stands for 1: for the
  /// likeliest token alone, use a temperature of 0.
  float top_p;
  uint64_t seed;
  /// One of these is the last token of the answer. NULL stands for the model's. For none, give any other pointer, and
  /// a count of 0.
  const int32_t* stop_tokens;
  size_t stop_token_count;
} metalloid_llm_request;

/// Why a sequence has ended.
typedef int32_t metalloid_llm_finish;
enum {
  /// It has not.
  METALLOID_LLM_FINISH_NONE = 0,
  METALLOID_LLM_FINISH_STOP_TOKEN = 1,
  METALLOID_LLM_FINISH_MAX_TOKENS = 2,
  METALLOID_LLM_FINISH_CONTEXT = 3,
  METALLOID_LLM_FINISH_CANCELLED = 4
};

/// Of all the sequences together.
typedef struct metalloid_llm_statistics {
  size_t struct_size;
  int64_t prompt_tokens;
  /// The part of `prompt_tokens` that the cache had already.
  int64_t reused_tokens;
  int64_t generated_tokens;
  /// On the device's clock: up to each sequence's first token, and from there to the latest token.
  double prompt_seconds;
  double decode_seconds;
} metalloid_llm_statistics;

/// Reads a Hugging Face folder. `options` may be NULL.
metalloid_error* metalloid_llm_model_load(const char* folder, const metalloid_llm_load_options* options,
                                          metalloid_llm_model** model);
metalloid_error* metalloid_llm_model_get_info(const metalloid_llm_model* model, const metalloid_llm_model_info** info);
/// Puts the `*count` new tokens in `tokens`, and stops at `capacity`. `cache` may be NULL.
metalloid_error* metalloid_llm_model_generate(const metalloid_llm_model* model, const metalloid_llm_request* request,
                                              const metalloid_llm_cache* cache, int32_t* tokens, size_t capacity,
                                              size_t* count);
/// Checks an array of requests, which then run as one batch. They lie `struct_size` apart. `cache` may be NULL.
metalloid_error* metalloid_llm_model_start(const metalloid_llm_model* model, const metalloid_llm_request* requests,
                                           size_t request_count, const metalloid_llm_cache* cache,
                                           metalloid_llm_generation** generation);
/// float32 of shape (count, vocabulary). Row `i` scores the token that follows `tokens[i]`.
metalloid_error* metalloid_llm_model_logits(const metalloid_llm_model* model, const int32_t* tokens, size_t count,
                                            metalloid_tensor** logits);
void metalloid_llm_model_release(metalloid_llm_model* model);

/// Keeps the keys and values of a generation for the next, which skips the tokens that its prompts still start with.
/// It serves one generation at a time.
metalloid_error* metalloid_llm_cache_create(metalloid_llm_cache** cache);
/// The device memory that it holds.
metalloid_error* metalloid_llm_cache_get_bytes(const metalloid_llm_cache* cache, size_t* bytes);
void metalloid_llm_cache_release(metalloid_llm_cache* cache);

/// Waits for a token, and gives the index of its request. Once every sequence has ended, it only sets `*done`.
/// `sequence` may be NULL.
metalloid_error* metalloid_llm_generation_next(const metalloid_llm_generation* generation, size_t* sequence,
                                               int32_t* token, bool* done);
/// Ends every sequence. Any thread may call this or the next function, even while another waits for a token.
metalloid_error* metalloid_llm_generation_cancel(const metalloid_llm_generation* generation);
metalloid_error* metalloid_llm_generation_cancel_sequence(const metalloid_llm_generation* generation, size_t sequence);
/// A sequence has ended once its last token has been given, or it is cancelled.
metalloid_error* metalloid_llm_generation_get_finish(const metalloid_llm_generation* generation, size_t sequence,
                                                     metalloid_llm_finish* finish);
metalloid_error* metalloid_llm_generation_get_statistics(const metalloid_llm_generation* generation,
                                                         metalloid_llm_statistics* statistics);
/// Stops the device's work on it.
void metalloid_llm_generation_release(metalloid_llm_generation* generation);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
// NOLINTEND
