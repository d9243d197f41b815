#include "tensor/storage.h"

#include "tensor/deferral.h"
#include "tensor/layout.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

namespace metalloid::tensor {
namespace {

using detail::Access;

constexpr std::size_t kMaxReaders = 8;

thread_local Deferrer* current_deferrer = nullptr;

bool same_stream(const Stream& a, const Stream& b) { return Access::state(a) == Access::state(b); }

/// The buffers of the latest tensors to be dropped while their stream's work still held them.
///
/// The pool gets such a buffer only when that work is done, so a loop that runs ahead of the device would take new
/// memory in every turn. The same stream can have it at once. Nothing here keeps a buffer from the pool.
class Dropped {
 public:
  static Dropped& instance() {
    static auto* const dropped = new Dropped;
    return *dropped;
  }

  void add(const Stream& stream, const Buffer& buffer) {
    const std::scoped_lock lock(mutex_);
    newest_ = (newest_ + 1) % kCapacity;
    count_ = std::min(count_ + 1, kCapacity);
    entries_[newest_] = {Access::state(stream), Access::state(buffer), buffer.size()};
  }

  std::shared_ptr<detail::BufferState> take(const Stream& stream, std::size_t bytes) {
    const auto& wanted = Access::state(stream);
    const std::scoped_lock lock(mutex_);
    for (std::size_t age = 0; age < count_; ++age) {
      Entry& entry = entries_[(newest_ + kCapacity - age) % kCapacity];
      if (entry.bytes != bytes || entry.stream.owner_before(wanted) || wanted.owner_before(entry.stream)) continue;
      std::shared_ptr<detail::BufferState> buffer = entry.buffer.lock();
      entry = std::exchange(entries_[newest_], {});
      newest_ = (newest_ + kCapacity - 1) % kCapacity;
      --count_;
      if (buffer) return buffer;
      break;
    }
    return nullptr;
  }

 private:
  static constexpr std::size_t kCapacity = 64;

  struct Entry {
    std::weak_ptr<detail::StreamState> stream;
    std::weak_ptr<detail::BufferState> buffer;
    std::size_t bytes = 0;
  };

  std::mutex mutex_;
  std::array<Entry, kCapacity> entries_;
  std::size_t newest_ = 0;
  std::size_t count_ = 0;
};

}  // namespace

Storage::Storage(Buffer buffer, Stream stream, Kind kind)
    : buffer_(std::move(buffer)), stream_(std::move(stream)), kind_(kind) {}

Storage::Storage(std::shared_ptr<Pending> work, Stream stream)
    : stream_(std::move(stream)), kind_(Kind::allocated), is_pending_(true), pending_(std::move(work)) {}

Storage::~Storage() {
  if (kind_ == Kind::allocated && !shared_ && buffer_ && Access::state(*buffer_).use_count() > 1) {
    Dropped::instance().add(stream_, *buffer_);
  }
}

Buffer Storage::allocate_in_order(const Stream& stream, std::size_t bytes) {
  if (auto buffer = Dropped::instance().take(stream, bytes)) return Access::buffer(std::move(buffer), bytes);
  return stream.device().allocate(bytes);
}

const Buffer& Storage::buffer() {
  while (const std::shared_ptr<Pending> work = pending()) work->compute();
  return *buffer_;
}

const Buffer& Storage::expose() {
  const Buffer& memory = buffer();
  if (current_deferrer != nullptr) current_deferrer->before_write(*this, true);
  exposed_ = true;
  return memory;
}

const Buffer& Storage::share() {
  shared_ = true;
  return expose();
}

std::shared_ptr<Pending> Storage::pending() {
  if (!is_pending_) return nullptr;
  const std::scoped_lock lock(mutex_);
  return pending_;
}

void Storage::wait_for(std::shared_ptr<Pending> work) {
  const std::scoped_lock lock(mutex_);
  pending_.swap(work);
}

void Storage::adopt(Storage& donor) {
  buffer_ = std::exchange(donor.buffer_, std::nullopt);
  wait_for(nullptr);
  is_pending_ = false;
}

void Storage::before_read(const Stream& reader) {
  buffer();
  if (same_stream(reader, stream_)) return;
  shared_ = true;
  reader.wait(stream_.record());
  const std::scoped_lock lock(mutex_);
  if (std::ranges::any_of(readers_, std::bind_front(same_stream, std::cref(reader)))) return;
  if (readers_.size() == kMaxReaders) wait_for_readers();
  readers_.push_back(reader);
}

void Storage::before_write() {
  buffer();
  if (current_deferrer != nullptr) current_deferrer->before_write(*this, false);
  const std::scoped_lock lock(mutex_);
  wait_for_readers();
}

void Storage::wait_for_readers() {
  for (const Stream& reader : readers_) stream_.wait(reader.record());
  readers_.clear();
}

Deferrer* Deferrer::current() { return current_deferrer; }

DeferrerScope::DeferrerScope(Deferrer* deferrer) : outer_(std::exchange(current_deferrer, deferrer)) {}

DeferrerScope::~DeferrerScope() { current_deferrer = outer_; }

const void* buffer_identity(const Tensor& tensor) {
  Storage& storage = *state_of(tensor).storage;
  return storage.pending() ? nullptr : storage.buffer().address();
}

Tensor make_tensor(std::shared_ptr<Storage> storage, Layout layout, std::int64_t offset) {
  auto state = std::make_shared<detail::TensorState>();
  state->storage = std::move(storage);
  state->offset = offset;
  state->size = std::reduce(layout.shape.begin(), layout.shape.end(), std::int64_t{1}, std::multiplies());
  state->contiguous = is_row_major(layout);
  state->layout = std::move(layout);
  return Access::make<Tensor>(std::move(state));
}

Tensor make_output(const Stream& stream, Shape shape, DType dtype) {
  const std::size_t bytes = std::accumulate(shape.begin(), shape.end(), size_of(dtype), std::multiplies<std::size_t>());
  Strides strides = row_major(shape);
  return make_tensor(
      std::make_shared<Storage>(Storage::allocate_in_order(stream, bytes), stream, Storage::Kind::allocated),
      {std::move(shape), dtype, std::move(strides)}, 0);
}

Buffer memory_of(const Tensor& tensor) {
  const detail::TensorState& state = state_of(tensor);
  if (state.size == 0) return state.storage->buffer().slice(0, 0);
  const std::size_t element = size_of(state.layout.dtype);
  const auto [lowest, highest] = state.contiguous ? Reach{0, state.size - 1} : reach_of(state.layout);
  return state.storage->buffer().slice(static_cast<std::size_t>(state.offset + lowest) * element,
                                       static_cast<std::size_t>(highest - lowest + 1) * element);
}

Stream stream_or_best(const StreamOrDevice& where) {
  const std::optional<Stream>& stream = where.stream();
  return stream ? *stream : Device::best().stream();
}

}  // namespace metalloid::tensor
