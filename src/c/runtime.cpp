// Devices, buffers, streams, events and profiling.
#include "c/handles.h"
#include "c/values.h"

#include <metalloid/profiler.hpp>

#include <fmt/format.h>

#include <mutex>

using namespace metalloid;
using namespace metalloid::c;

metalloid_device::metalloid_device(Device device)
    : value(std::move(device)),
      info{.id = value.info().id.c_str(),
           .backend = value.info().backend.c_str(),
           .name = value.info().name.c_str(),
           .architecture = value.info().architecture.c_str(),
           .compute_units = value.info().compute_units,
           .memory = value.info().memory,
           .max_threadgroup_memory = value.info().max_threadgroup_memory} {}

struct metalloid_event {
  explicit metalloid_event(Event event) : value(std::move(event)) {}

  Event value;
};

struct metalloid_profiler {
  std::mutex mutex;
  std::vector<ProfileRecord> records;
  /// It is last, as it reports while it is destroyed.
  Profiler value{[this](const ProfileRecord& record) {
    const std::scoped_lock lock(mutex);
    records.push_back(record);
  }};
};

struct metalloid_profile {
  explicit metalloid_profile(std::vector<ProfileRecord> taken) : records(std::move(taken)) {
    for (const ProfileRecord& record : records) {
      described.add({.kind = static_cast<metalloid_work_kind>(record.kind),
                     .name = record.name.c_str(),
                     .device = record.device.c_str(),
                     .track = record.track,
                     .start_seconds = std::chrono::duration<double>(record.start.time_since_epoch()).count(),
                     .duration_seconds = record.duration.count(),
                     .threads = describe(record.threads),
                     .threadgroup = describe(record.threadgroup),
                     .bytes = record.bytes,
                     .op = record.op.c_str(),
                     .variant = record.variant.c_str()});
    }
    info = {described.data(), described.size()};
  }

  std::vector<ProfileRecord> records;
  PointerArray<metalloid_profile_record> described;
  metalloid_profile_info info = {};
};

struct metalloid_trace {
  Trace value;
};

static_assert(static_cast<int>(ProfileRecord::Kind::compile) == METALLOID_WORK_COMPILE);

namespace {

const Event& get(const metalloid_event* event) { return need(event, "the event").value; }

}  // namespace

metalloid_error* metalloid_device_count(size_t* count) {
  return give(count, [] { return Device::all().size(); });
}

metalloid_error* metalloid_device_at(size_t index, metalloid_device** device) {
  return create(device, [&] {
    const std::vector<Device> devices = Device::all();
    if (index >= devices.size()) throw IndexError(fmt::format("there is no device {} of {}", index, devices.size()));
    return devices[index];
  });
}

metalloid_error* metalloid_device_open(const char* id, metalloid_device** device) {
  return create(device, [&] { return id == nullptr ? Device::best() : Device::open(id); });
}

metalloid_error* metalloid_device_get_info(const metalloid_device* device, const metalloid_device_info** info) {
  return give(info, [&] { return &need(device, "the device").info; });
}

metalloid_error* metalloid_device_get_pool_usage(const metalloid_device* device, metalloid_pool_usage* usage) {
  return guard([&] {
    const PoolUsage now = get(device).pool_usage();
    write_struct(usage, {0, now.in_use, now.peak_in_use, now.cached, now.cap}, "metalloid_pool_usage");
  });
}

metalloid_error* metalloid_device_set_pool_cap(const metalloid_device* device, size_t bytes) {
  return guard([&] { get(device).set_pool_cap(bytes); });
}

void metalloid_device_release(metalloid_device* device) { delete device; }

metalloid_error* metalloid_buffer_allocate(const metalloid_device* device, size_t size, metalloid_buffer** buffer) {
  return create(buffer, [&] { return get(device).allocate(size); });
}

metalloid_error* metalloid_buffer_wrap(const metalloid_device* device, void* address, size_t size,
                                       metalloid_release_callback release, void* context, metalloid_buffer** buffer) {
  return give(buffer, [&] {
    check_array(address, size, 1, "the memory");
    return wrap_memory<metalloid_buffer>(release, context, [&](std::shared_ptr<void> owner) {
      return get(device).wrap_buffer(address, size, std::move(owner));
    });
  });
}

metalloid_error* metalloid_buffer_slice(const metalloid_buffer* buffer, size_t offset, size_t size,
                                        metalloid_buffer** slice) {
  return create(slice, [&] { return get(buffer).slice(offset, size); });
}

metalloid_error* metalloid_buffer_get_info(const metalloid_buffer* buffer, const metalloid_buffer_info** info) {
  return give(info, [&] { return &need(buffer, "the buffer").info; });
}

void metalloid_buffer_release(metalloid_buffer* buffer) { delete buffer; }

metalloid_error* metalloid_stream_default(const metalloid_device* device, metalloid_stream** stream) {
  return create(stream, [&] { return get(device).stream(); });
}

metalloid_error* metalloid_stream_create(const metalloid_device* device, metalloid_stream** stream) {
  return create(stream, [&] { return get(device).create_stream(); });
}

metalloid_error* metalloid_stream_create_eager(const metalloid_device* device, metalloid_stream** stream) {
  return create(stream, [&] { return get(device).create_eager_stream(); });
}

metalloid_error* metalloid_stream_wrap(const metalloid_device* device, void* native_handle, metalloid_stream** stream) {
  return create(stream, [&] { return get(device).wrap_stream(native_handle); });
}

metalloid_error* metalloid_stream_get_native_handle(const metalloid_stream* stream, void** native_handle) {
  return give(native_handle, [&] { return get(stream).native_handle(); });
}

metalloid_error* metalloid_stream_write(const metalloid_stream* stream, const metalloid_buffer* to, const void* from,
                                        size_t size) {
  return guard([&] { get(stream).write(get(to), bytes_of(from, size, "the host's memory")); });
}

metalloid_error* metalloid_stream_read(const metalloid_stream* stream, void* to, const metalloid_buffer* from,
                                       size_t size) {
  return guard([&] { get(stream).read(room_of(to, size, "the host's memory"), get(from)); });
}

metalloid_error* metalloid_stream_copy(const metalloid_stream* stream, const metalloid_buffer* to,
                                       const metalloid_buffer* from) {
  return guard([&] { get(stream).copy(get(to), get(from)); });
}

metalloid_error* metalloid_stream_fill(const metalloid_stream* stream, const metalloid_buffer* to, uint8_t byte) {
  return guard([&] { get(stream).fill(get(to), byte); });
}

metalloid_error* metalloid_stream_record(const metalloid_stream* stream, metalloid_event** event) {
  return create(event, [&] { return get(stream).record(); });
}

metalloid_error* metalloid_stream_wait(const metalloid_stream* stream, const metalloid_event* event) {
  return guard([&] { get(stream).wait(get(event)); });
}

metalloid_error* metalloid_stream_synchronize(const metalloid_stream* stream) {
  return guard([&] { get(stream).synchronize(); });
}

void metalloid_stream_release(metalloid_stream* stream) { delete stream; }

metalloid_error* metalloid_event_done(const metalloid_event* event, bool* done) {
  return give(done, [&] { return get(event).done(); });
}

metalloid_error* metalloid_event_wait(const metalloid_event* event) {
  return guard([&] { get(event).wait(); });
}

metalloid_error* metalloid_event_since(const metalloid_event* event, const metalloid_event* start, double* seconds) {
  return give(seconds, [&] { return get(event).since(get(start)).count(); });
}

void metalloid_event_release(metalloid_event* event) { delete event; }

metalloid_error* metalloid_profiler_create(metalloid_profiler** profiler) {
  return give(profiler, [] { return new metalloid_profiler; });
}

metalloid_error* metalloid_profiler_collect(metalloid_profiler* profiler, metalloid_profile** profile) {
  return create(profile, [&] {
    need(profiler, "the profiler").value.flush();
    const std::scoped_lock lock(profiler->mutex);
    return std::exchange(profiler->records, {});
  });
}

void metalloid_profiler_release(metalloid_profiler* profiler) { delete profiler; }

metalloid_error* metalloid_profile_get_info(const metalloid_profile* profile, const metalloid_profile_info** info) {
  return give(info, [&] { return &need(profile, "the profile").info; });
}

void metalloid_profile_release(metalloid_profile* profile) { delete profile; }

metalloid_error* metalloid_trace_create(metalloid_trace** trace) {
  return give(trace, [] { return new metalloid_trace; });
}

metalloid_error* metalloid_trace_write(const metalloid_trace* trace, const char* path) {
  return guard([&] { need(trace, "the trace").value.write(need_text(path, "the path")); });
}

void metalloid_trace_release(metalloid_trace* trace) { delete trace; }
