#include "worker.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

namespace metalloid::triton {
namespace {

using Tensor = Owner<metalloid_tensor, metalloid_tensor_release>;

const metalloid_buffer_info& info_of(const metalloid_buffer* buffer) {
  return *get<const metalloid_buffer_info*>(metalloid_buffer_get_info, buffer);
}

Buffer slice(const metalloid_buffer* buffer, std::size_t offset, std::size_t size) {
  return make<Buffer>(metalloid_buffer_slice, buffer, offset, size);
}

/// For copies to and from a GPU's memory, which need not be that of any instance.
const Worker& courier(std::int64_t gpu) {
  static auto* const mutex = new std::mutex;
  static auto* const workers = new std::map<std::int64_t, Worker>;
  const std::scoped_lock lock(*mutex);
  return workers->try_emplace(gpu, fmt::format("cuda:{}", gpu).c_str()).first->second;
}

}  // namespace

bool Piece::overlaps(const Piece& other) const {
  return gpu == other.gpu && std::less{}(address, other.address + other.size) &&
         std::less{}(other.address, address + size);
}

void read_piece(void* to, const Piece& from) {
  if (from.size == 0) return;
  if (from.gpu == kHost) {
    std::memcpy(to, from.address, from.size);
    return;
  }
  const Worker& worker = courier(from.gpu);
  check(metalloid_stream_read(worker.stream(), to, worker.share(from).get(), from.size));
}

void write_piece(const Piece& to, const void* from) {
  if (to.address == nullptr || to.size == 0) return;
  if (to.gpu == kHost) {
    std::memcpy(to.address, from, to.size);
    return;
  }
  const Worker& worker = courier(to.gpu);
  check(metalloid_stream_write(worker.stream(), worker.share(to).get(), from, to.size));
  worker.synchronize();
}

Worker::Worker(const char* device_id)
    : device_(get<metalloid_device*>(metalloid_device_open, device_id)),
      stream_(get<metalloid_stream*>(metalloid_stream_create_eager, device())) {
  const std::string id = get<const metalloid_device_info*>(metalloid_device_get_info, device())->id;
  if (id.starts_with("cuda:")) gpu_ = std::stoi(id.substr(id.find(':') + 1));
}

Buffer Worker::allocate(std::size_t size) const { return make<Buffer>(metalloid_buffer_allocate, device(), size); }

bool Worker::can_share(const Piece& piece, std::size_t alignment) const {
  return piece.gpu == gpu_ && piece.address != nullptr &&
         reinterpret_cast<std::uintptr_t>(piece.address) % alignment == 0;
}

Buffer Worker::share(const Piece& piece) const {
  return make<Buffer>(metalloid_buffer_wrap, device(), piece.address, piece.size, nullptr, nullptr);
}

Weights Worker::load(const std::filesystem::path& file) const {
  const auto stored = make<Tensor>(metalloid_tensor_load_npy, stream(), file.c_str());
  const auto dense = make<Tensor>(metalloid_tensor_contiguous, stored.get());
  const auto& info = *get<const metalloid_tensor_info*>(metalloid_tensor_get_info, dense.get());
  // A buffer of its own can be read from any stream.
  Weights weights{info.layout.dtype, {info.layout.shape, info.layout.shape + info.layout.ndim}, allocate(info.nbytes)};
  const auto memory = make<Buffer>(metalloid_tensor_buffer, dense.get());
  check(metalloid_stream_copy(stream(), weights.buffer.get(), slice(memory.get(), 0, info.nbytes).get()));
  synchronize();
  return weights;
}

Buffer Worker::gather(std::span<const Piece> pieces) const {
  std::size_t total = 0;
  for (const Piece& piece : pieces) total += piece.size;
  Buffer buffer = allocate(total);
  if (gpu_ == kHost) {
    auto* to = static_cast<std::byte*>(info_of(buffer.get()).address);
    for (const Piece& piece : pieces) read_piece(std::exchange(to, to + piece.size), piece);
    return buffer;
  }
  if (pieces.size() == 1 && pieces[0].gpu == kHost) {
    check(metalloid_stream_write(stream(), buffer.get(), pieces[0].address, total));
    return buffer;
  }

  // Neighbouring pieces from elsewhere travel as one transfer.
  std::vector<std::byte> run;
  std::size_t offset = 0;
  const auto send_run = [&] {
    if (run.empty()) return;
    check(metalloid_stream_write(stream(), slice(buffer.get(), offset - run.size(), run.size()).get(), run.data(),
                                 run.size()));
    run.clear();
  };
  for (const Piece& piece : pieces) {
    if (piece.gpu == gpu_) {
      send_run();
      check(metalloid_stream_copy(stream(), slice(buffer.get(), offset, piece.size).get(), share(piece).get()));
    } else {
      run.resize(run.size() + piece.size);
      read_piece(run.data() + run.size() - piece.size, piece);
    }
    offset += piece.size;
  }
  send_run();
  return buffer;
}

void Worker::scatter(std::span<const Piece> pieces, const metalloid_buffer* from) const {
  const metalloid_buffer_info& source = info_of(from);
  const auto is_elsewhere = [&](const Piece& piece) { return piece.address != nullptr && piece.gpu != gpu_; };
  const auto* on_host = static_cast<const std::byte*>(source.address);
  std::vector<std::byte> fetched;
  if (gpu_ != kHost && std::ranges::any_of(pieces, is_elsewhere)) {
    if (pieces.size() == 1 && pieces[0].gpu == kHost) {
      check(metalloid_stream_read(stream(), pieces[0].address, from, source.size));
      return;
    }
    fetched.resize(source.size);
    check(metalloid_stream_read(stream(), fetched.data(), from, source.size));
    on_host = fetched.data();
  }

  std::size_t offset = 0;
  for (const Piece& piece : pieces) {
    if (gpu_ == kHost || is_elsewhere(piece)) {
      write_piece(piece, on_host + offset);
    } else if (piece.address != nullptr) {
      check(metalloid_stream_copy(stream(), share(piece).get(), slice(from, offset, piece.size).get()));
    }
    offset += piece.size;
  }
}

void Worker::clear(const metalloid_buffer* buffer) const {
  if (gpu_ != kHost) return check(metalloid_stream_fill(stream(), buffer, 0));
  const metalloid_buffer_info& info = info_of(buffer);
  std::fill_n(static_cast<std::byte*>(info.address), info.size, std::byte{0});
}

void Worker::synchronize() const { check(metalloid_stream_synchronize(stream())); }

}  // namespace metalloid::triton
