#include "runtime/background.h"
#include "runtime/make_stream.h"
#include "runtime/state.h"

#include <fmt/format.h>

namespace metalloid {

using detail::Access;

namespace {

// A caller who wraps its memory may never wait on our streams, so wrapping this much lets go of what has finished.
constexpr std::size_t kWrappedBytesPerRelease = std::size_t{64} << 20;

std::shared_ptr<detail::StreamState> make_stream_state(detail::DeviceState& device,
                                                       std::unique_ptr<runtime::Queue> queue, std::uint64_t number) {
  auto stream = std::make_shared<detail::StreamState>();
  stream->device = &device;
  stream->number = number;
  stream->queue = std::move(queue);
  return stream;
}

}  // namespace

Stream detail::make_stream(DeviceState& device, std::unique_ptr<runtime::Queue> queue) {
  return Access::make<Stream>(make_stream_state(device, std::move(queue), ++device.streams_created));
}

void detail::check_same_device(std::string_view what, const DeviceState& owner, const DeviceState& user) {
  if (&owner != &user) {
    throw ArgumentError(fmt::format("{} belongs to {}, and cannot be used on {}", what, owner.info.id, user.info.id));
  }
}

const DeviceInfo& Device::info() const { return Access::state(*this)->info; }

Buffer Device::allocate(std::size_t bytes) const {
  auto buffer = std::make_shared<detail::BufferState>();
  buffer->device = Access::state(*this).get();
  buffer->block = state_->pool.take(bytes);
  buffer->pooled = true;
  return Access::buffer(std::move(buffer), bytes);
}

Buffer Device::wrap_buffer(void* address, std::size_t bytes, std::shared_ptr<void> owner) const {
  if (address == nullptr && bytes != 0) {
    throw ArgumentError(fmt::format("cannot wrap {} bytes at a null address", bytes));
  }
  auto buffer = std::make_shared<detail::BufferState>();
  buffer->device = Access::state(*this).get();
  buffer->block = state_->backend->wrap(static_cast<std::byte*>(address), bytes);
  if (owner && state_->bytes_wrapped.fetch_add(bytes) + bytes >= kWrappedBytesPerRelease) {
    state_->bytes_wrapped = 0;
    state_->backend->release_finished();
  }
  buffer->owner = std::move(owner);
  return Access::buffer(std::move(buffer), bytes);
}

PoolUsage Device::pool_usage() const { return Access::state(*this)->pool.usage(); }

void Device::set_pool_cap(std::size_t bytes) const { Access::state(*this)->pool.set_cap(bytes); }

Stream Device::stream() const {
  detail::DeviceState& device = *Access::state(*this);
  const std::scoped_lock lock(device.mutex);
  if (!device.default_stream) device.default_stream = make_stream_state(device, device.backend->create_queue(), 0);
  return Access::make<Stream>(device.default_stream);
}

Stream Device::create_stream() const {
  detail::DeviceState& device = *Access::state(*this);
  return make_stream(device, device.backend->create_queue());
}

Stream Device::create_eager_stream() const {
  detail::DeviceState& device = *Access::state(*this);
  return make_stream(device, device.backend->create_eager_queue());
}

Stream Device::wrap_stream(void* native_handle) const {
  detail::DeviceState& device = *Access::state(*this);
  return make_stream(device, device.backend->wrap_queue(native_handle));
}

Library Device::compile(const Source& source, const CompileOptions& options) const {
  auto library = std::make_shared<detail::LibraryState>();
  library->device = Access::state(*this).get();
  library->path = source.path.string();
  runtime::LibraryPart& part = library->parts.emplace_back(options.dialect, state_->backend->compile(source, options));
  const LibraryInfo& info = part.module().info();
  for (const KernelInfo& kernel : info.kernels) library->add_kernel(kernel.name, part);
  library->constants = info.constants;
  library->warnings = info.warnings;
  return Access::make<Library>(std::move(library));
}

std::future<Library> Device::compile_async(Source source, CompileOptions options) const {
  return runtime::run_in_background([device = *this, source = std::move(source), options = std::move(options)] {
    return device.compile(source, options);
  });
}

}  // namespace metalloid
