// Libraries, pipelines, launches and graphs.
#include "c/handles.h"
#include "c/values.h"

#include <metalloid/launch.hpp>

#include <list>
#include <mutex>

using namespace metalloid;
using namespace metalloid::c;

static_assert(static_cast<int>(TypeInfo::Kind::structure) == METALLOID_TYPE_STRUCTURE);
static_assert(static_cast<int>(AddressSpace::threadgroup) == METALLOID_SPACE_THREADGROUP);

namespace {

/// Keeps the descriptions of types, which borrow their names.
class Types {
 public:
  const metalloid_type_info* add(const TypeInfo& type) {
    Node& node = nodes_.emplace_back();
    for (const TypeInfo& member : type.members) node.members.push_back(add(member));
    using enum TypeInfo::Kind;
    const bool has_dtype = type.kind == scalar || type.kind == vector || type.kind == matrix;
    node.info = {.kind = static_cast<metalloid_type_kind>(type.kind),
                 .dtype = has_dtype ? describe(type.dtype) : METALLOID_DTYPE_NONE,
                 .name = type.name.c_str(),
                 .size = type.size,
                 .alignment = type.alignment,
                 .count = type.count,
                 .members = node.members.data(),
                 .member_count = node.members.size(),
                 .field = type.field.c_str(),
                 .offset = type.offset};
    return &node.info;
  }

 private:
  struct Node {
    metalloid_type_info info;
    std::vector<const metalloid_type_info*> members;
  };

  std::list<Node> nodes_;
};

}  // namespace

struct metalloid_library {
  explicit metalloid_library(Library library) : value(std::move(library)), names(value.kernel_names()) {
    for (const std::string& name : names) name_pointers.push_back(name.c_str());
    for (const ConstantInfo& constant : value.constants()) {
      constants.add({constant.name.c_str(), constant.index, types.add(constant.type)});
    }
    for (const Diagnostic& warning : value.warnings()) warnings.add(describe(warning));
    info = {name_pointers.data(), names.size(), constants.data(), constants.size(), warnings.data(), warnings.size()};
  }

  Library value;
  std::vector<std::string> names;
  std::vector<const char*> name_pointers;
  Types types;
  PointerArray<metalloid_constant_info> constants;
  PointerArray<metalloid_diagnostic> warnings;
  metalloid_library_info info = {};
};

struct metalloid_pipeline {
  explicit metalloid_pipeline(Pipeline pipeline) : value(std::move(pipeline)) {
    const KernelInfo& kernel = value.info();
    for (const ArgumentInfo& argument : kernel.arguments) {
      arguments.add({.name = argument.name.c_str(),
                     .space = static_cast<metalloid_address_space>(argument.space),
                     .index = argument.index,
                     .writable = argument.writable,
                     .reference = argument.reference,
                     .type = types.add(argument.type)});
    }
    info = {.name = kernel.name.c_str(),
            .arguments = arguments.data(),
            .argument_count = arguments.size(),
            .max_threads_per_threadgroup = kernel.max_threads_per_threadgroup,
            .static_threadgroup_memory = value.static_threadgroup_memory()};
  }

  Pipeline value;
  Types types;
  PointerArray<metalloid_argument_info> arguments;
  metalloid_pipeline_info info = {};
};

/// Unlike the other C++ handles, a Launch may not be changed while another thread uses it.
struct metalloid_launch {
  explicit metalloid_launch(const Pipeline& pipeline) : value(pipeline) {}

  mutable std::mutex mutex;
  Launch value;
};

struct metalloid_graph {
  explicit metalloid_graph(const Device& device) : value(device) {}

  Graph value;
};

namespace {

template <typename Handle, typename Body>
metalloid_error* with_launch(Handle* launch, Body body, const char* function = __builtin_FUNCTION()) noexcept {
  return guard(
      [&] {
        const std::scoped_lock lock(need(launch, "the launch").mutex);
        body(launch->value);
      },
      function);
}

Source to_source(const char* text, const char* path) {
  if (text == nullptr && path == nullptr) refuse("both the source and the path", "are NULL");
  if (text == nullptr) return Source::from_file(path);
  return path == nullptr ? Source{text} : Source{text, path};
}

}  // namespace

metalloid_error* metalloid_library_compile(const metalloid_device* device, const char* source, const char* path,
                                           const metalloid_compile_options* options, metalloid_library** library) {
  return create(library, [&] { return get(device).compile(to_source(source, path), to_compile_options(options)); });
}

metalloid_error* metalloid_library_load(const metalloid_device* device, const char* path, metalloid_library** library) {
  return create(library, [&] { return get(device).load(need_text(path, "the path")); });
}

metalloid_error* metalloid_library_get_info(const metalloid_library* library, const metalloid_library_info** info) {
  return give(info, [&] { return &need(library, "the library").info; });
}

void metalloid_library_release(metalloid_library* library) { delete library; }

metalloid_error* metalloid_pipeline_create(const metalloid_library* library, const char* kernel,
                                           const metalloid_value* constants, size_t constant_count,
                                           metalloid_pipeline** pipeline) {
  return create(pipeline, [&] {
    return need(library, "the library")
        .value.pipeline(need_text(kernel, "the kernel's name"), to_constants(constants, constant_count));
  });
}

metalloid_error* metalloid_pipeline_get_info(const metalloid_pipeline* pipeline, const metalloid_pipeline_info** info) {
  return give(info, [&] { return &need(pipeline, "the pipeline").info; });
}

void metalloid_pipeline_release(metalloid_pipeline* pipeline) { delete pipeline; }

metalloid_error* metalloid_launch_create(const metalloid_pipeline* pipeline, metalloid_launch** launch) {
  return create(launch, [&] { return need(pipeline, "the pipeline").value; });
}

metalloid_error* metalloid_launch_set_buffer(metalloid_launch* launch, uint32_t index, const metalloid_buffer* buffer) {
  return with_launch(launch, [&](Launch& locked) { locked.buffer(index, get(buffer)); });
}

metalloid_error* metalloid_launch_set_bytes(metalloid_launch* launch, uint32_t index, const void* bytes, size_t size) {
  return with_launch(launch, [&](Launch& locked) { locked.bytes(index, bytes_of(bytes, size, "the host's memory")); });
}

metalloid_error* metalloid_launch_set_threadgroup_memory(metalloid_launch* launch, uint32_t index, size_t size) {
  return with_launch(launch, [&](Launch& locked) { locked.threadgroup_memory(index, size); });
}

metalloid_error* metalloid_launch_set_threads(metalloid_launch* launch, metalloid_size3 grid,
                                              metalloid_size3 threadgroup) {
  std::optional<Size3> group;
  if (to_size(threadgroup) != Size3{0, 0, 0}) group = to_size(threadgroup);
  return with_launch(launch, [&](Launch& locked) { locked.threads(to_size(grid), group); });
}

metalloid_error* metalloid_launch_set_threadgroups(metalloid_launch* launch, metalloid_size3 groups,
                                                   metalloid_size3 threadgroup) {
  return with_launch(launch, [&](Launch& locked) { locked.threadgroups(to_size(groups), to_size(threadgroup)); });
}

metalloid_error* metalloid_launch_prewarm(const metalloid_launch* launch) {
  return with_launch(launch, [](const Launch& locked) { locked.prewarm().get(); });
}

void metalloid_launch_release(metalloid_launch* launch) { delete launch; }

metalloid_error* metalloid_graph_create(const metalloid_device* device, metalloid_graph** graph) {
  return create(graph, [&] { return get(device); });
}

metalloid_error* metalloid_graph_add(metalloid_graph* graph, const metalloid_launch* launch) {
  return with_launch(launch, [&](const Launch& locked) { need(graph, "the graph").value.add(locked); });
}

metalloid_error* metalloid_graph_update(metalloid_graph* graph, size_t position, const metalloid_launch* launch) {
  return with_launch(launch, [&](const Launch& locked) { need(graph, "the graph").value.update(position, locked); });
}

void metalloid_graph_release(metalloid_graph* graph) { delete graph; }

metalloid_error* metalloid_stream_dispatch(const metalloid_stream* stream, const metalloid_launch* launch) {
  return with_launch(launch, [&](const Launch& locked) { get(stream).dispatch(locked); });
}

metalloid_error* metalloid_stream_replay(const metalloid_stream* stream, const metalloid_graph* graph) {
  return guard([&] { get(stream).replay(need(graph, "the graph").value); });
}
