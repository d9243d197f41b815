#include "runtime/profiling.h"
#include "runtime/state.h"

#include <fmt/format.h>

namespace metalloid {

using detail::Access;
using detail::StreamState;

namespace {

/// Queues `work`, between two fences if a profiler is listening. `describe` runs only then.
template <typename Work, typename Describe>
void enqueue(StreamState& stream, const Work& work, const Describe& describe) {
  if (!runtime::is_profiling() || !stream.queue->has_fences()) [[likely]] {
    work();
    return;
  }
  runtime::deliver_backlog();
  ProfileRecord record = describe();
  record.device = stream.device->info.id;
  record.track = stream.number;
  runtime::OpLabel::apply(record);

  const std::scoped_lock lock(stream.timing);
  auto start = stream.queue->record();
  work();
  auto end = stream.queue->record();
  runtime::report(std::move(record), std::move(start), std::move(end));
}

template <typename Work>
void transfer(StreamState& stream, const char* name, std::size_t bytes, const Work& work) {
  if (bytes == 0) return;
  enqueue(stream, work,
          [&] { return ProfileRecord{.kind = ProfileRecord::Kind::transfer, .name = name, .bytes = bytes}; });
}

void check_buffer(const StreamState& stream, const char* action, const Buffer& buffer, std::size_t bytes) {
  check_same_device("the buffer", *Access::state(buffer)->device, *stream.device);
  if (bytes > buffer.size()) {
    throw ArgumentError(fmt::format("cannot {} {} bytes: the buffer has {}", action, bytes, buffer.size()));
  }
}

/// Follows a wait, for the first `work` that the stream's log has counted.
void deliver_log(StreamState& stream, std::uint64_t work) {
  if (!stream.log.has_delivered(work)) [[unlikely]]
    stream.log.deliver(stream);
}

void set_launch(detail::GraphState& graph, std::size_t position,
                std::shared_ptr<const runtime::PreparedLaunch> launch) {
  graph.recording->set(position, launch);
  graph.logging.erase(position);
  if (launch->plan && runtime::uses_log(launch->record)) graph.logging.emplace(position, std::move(launch));
}

}  // namespace

bool Event::done() const { return Access::state(*this)->fence->done(); }

void Event::wait() const {
  Access::state(*this)->fence->wait();
  if (state_->stream) deliver_log(*state_->stream, state_->logged_work);
}

std::chrono::duration<double> Event::since(const Event& start) const {
  check_same_device("the starting event", *Access::state(start)->device, *Access::state(*this)->device);
  start.wait();
  wait();
  return state_->fence->since(*start.state_->fence);
}

Graph::Graph(const Device& device) : state_(std::make_shared<detail::GraphState>()) {
  state_->device = Access::state(device).get();
  state_->recording = state_->device->backend->create_recording();
}

std::size_t Graph::add(const Launch& launch) {
  auto node = snapshot(launch, *Access::state(*this)->device);
  const std::scoped_lock lock(state_->mutex);
  set_launch(*state_, state_->size, std::move(node));
  return state_->size++;
}

void Graph::update(std::size_t position, const Launch& launch) {
  if (const std::size_t count = size(); position >= count) {
    throw ArgumentError(fmt::format("cannot update position {} of a graph of {} launches", position, count));
  }
  auto node = snapshot(launch, *state_->device);
  const std::scoped_lock lock(state_->mutex);
  set_launch(*state_, position, std::move(node));
}

std::size_t Graph::size() const {
  const std::scoped_lock lock(Access::state(*this)->mutex);
  return state_->size;
}

Device Stream::device() const { return Access::device(Access::state(*this)->device); }

void Stream::dispatch(const Launch& launch) const {
  StreamState& stream = *Access::state(*this);
  const runtime::PreparedLaunch& prepared = prepare(launch, *stream.device);
  const runtime::Grid& grid = prepared.record.grid;
  if (runtime::is_empty(grid.threads)) return;
  enqueue(
      stream,
      [&] {
        if (runtime::uses_log(prepared.record)) {
          stream.log.dispatch(stream, prepared);
        } else {
          stream.queue->dispatch(prepared);
        }
      },
      [&] {
        return ProfileRecord{.name = prepared.record.kernel->info().kernel.name,
                             .threads = grid.threads,
                             .threadgroup = grid.group_size};
      });
}

void Stream::replay(const Graph& graph) const {
  StreamState& stream = *Access::state(*this);
  detail::GraphState& recorded = *Access::state(graph);
  check_same_device("the graph", *recorded.device, *stream.device);
  enqueue(
      stream,
      [&] {
        const std::scoped_lock lock(recorded.mutex);
        if (recorded.logging.empty()) {
          stream.queue->replay(*recorded.recording);
        } else {
          stream.log.replay(stream, *recorded.recording, recorded.logging);
        }
      },
      [] { return ProfileRecord{.kind = ProfileRecord::Kind::graph, .name = "graph"}; });
  if (const std::optional<Buffer> note = recorded.bad_indices.note_if_any()) stream.bad_indices.watch(*note);
}

void Stream::write(const Buffer& to, std::span<const std::byte> from) const {
  StreamState& stream = *Access::state(*this);
  check_buffer(stream, "write", to, from.size());
  transfer(stream, "write", from.size(), [&] { stream.queue->write(to, from); });
}

void Stream::read(std::span<std::byte> to, const Buffer& from) const {
  StreamState& stream = *Access::state(*this);
  check_buffer(stream, "read", from, to.size());
  transfer(stream, "read", to.size(), [&] { stream.queue->read(to, from); });
  if (to.empty() || runtime::is_profiling()) synchronize();
  deliver_log(stream, stream.log.queued());
  stream.bad_indices.check(stream);
}

void Stream::copy(const Buffer& to, const Buffer& from) const {
  StreamState& stream = *Access::state(*this);
  const std::size_t bytes = from.size();
  check_buffer(stream, "copy", from, bytes);
  check_buffer(stream, "copy", to, bytes);
  const auto source = reinterpret_cast<std::uintptr_t>(from.address());
  const auto target = reinterpret_cast<std::uintptr_t>(to.address());
  if (source == target) return;
  if (source < target + bytes && target < source + bytes) {
    throw ArgumentError("cannot copy between ranges that overlap");
  }
  transfer(stream, "copy", bytes, [&] { stream.queue->copy(to, from); });
}

void Stream::fill(const Buffer& to, std::uint8_t byte) const {
  StreamState& stream = *Access::state(*this);
  check_buffer(stream, "fill", to, to.size());
  transfer(stream, "fill", to.size(), [&] { stream.queue->fill(to, byte); });
}

Event Stream::record() const {
  StreamState& stream = *Access::state(*this);
  auto event = std::make_shared<detail::EventState>();
  event->device = stream.device;
  event->logged_work = stream.log.queued();
  if (!stream.log.has_delivered(event->logged_work)) event->stream = state_;
  event->fence = stream.queue->record();
  return Access::make<Event>(std::move(event));
}

void Stream::wait(const Event& event) const {
  StreamState& stream = *Access::state(*this);
  const detail::EventState& awaited = *Access::state(event);
  if (awaited.device->info.backend == stream.device->info.backend) {
    stream.queue->wait(awaited.fence);
  } else {
    awaited.fence->wait();
  }
}

void Stream::synchronize() const {
  Access::state(*this)->queue->synchronize();
  runtime::deliver_reports();
  deliver_log(*state_, state_->log.queued());
  state_->bad_indices.check(*state_);
}

void Stream::set_log_handler(LogHandler handler) const { Access::state(*this)->log.set_handler(std::move(handler)); }

void* Stream::native_handle() const { return Access::state(*this)->queue->native_handle(); }

}  // namespace metalloid
