#include "runtime/pool.h"

#include "core/arithmetic.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace metalloid::runtime {
namespace {

/// Eight sizes to a power of two, so that near sizes share blocks and at most an eighth is wasted.
std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::clamp<std::size_t>(std::bit_floor(bytes) / 8, 512, std::size_t{2} << 20);
  return round_up(std::max<std::size_t>(bytes, 1), step);
}

}  // namespace

Pool::Pool(Backend& backend) : backend_(backend) { usage_.cap = backend.info().memory / 8; }

std::unique_ptr<Block> Pool::take(std::size_t bytes) {
  const DeviceInfo& device = backend_.info();
  std::unique_ptr<Block> block = bytes <= device.memory ? find(size_class(bytes)) : nullptr;

  const std::scoped_lock lock(mutex_);
  if (!block) {
    throw OutOfMemoryError(
        fmt::format("out of memory on {}: cannot allocate {} bytes, with {} in use by buffers of the device's {}",
                    device.id, bytes, usage_.in_use, device.memory));
  }
  usage_.in_use += block->size;
  usage_.peak_in_use = std::max(usage_.peak_in_use, usage_.in_use);
  return block;
}

// From the cheapest source to the dearest.
std::unique_ptr<Block> Pool::find(std::size_t size) {
  if (auto block = reuse(size)) return block;
  backend_.release_finished();
  if (auto block = reuse(size)) return block;
  if (auto block = backend_.allocate(size)) return block;
  backend_.finish();
  if (auto block = reuse(size)) return block;

  std::unique_lock lock(mutex_);
  Blocks evicted = evict_beyond(0);
  lock.unlock();
  evicted.clear();
  return backend_.allocate(size);
}

std::unique_ptr<Block> Pool::reuse(std::size_t size) {
  const std::scoped_lock lock(mutex_);
  const auto fit = by_size_.lower_bound(size);
  if (fit == by_size_.end() || fit->first > size + (size / 4)) return nullptr;
  // The newest is the likeliest to be in the processor's cache.
  const auto newest = std::prev(by_size_.upper_bound(fit->first));
  std::unique_ptr<Block> block = std::move(*newest->second);
  by_age_.erase(newest->second);
  by_size_.erase(newest);
  usage_.cached -= block->size;
  return block;
}

void Pool::give_back(std::unique_ptr<Block> block) {
  Blocks evicted;
  const std::scoped_lock lock(mutex_);
  const std::size_t size = block->size;
  usage_.in_use -= size;
  if (size > usage_.cap) return;
  evicted = evict_beyond(usage_.cap - size);
  by_size_.emplace(size, by_age_.insert(by_age_.end(), std::move(block)));
  usage_.cached += size;
}

PoolUsage Pool::usage() {
  backend_.release_finished();
  const std::scoped_lock lock(mutex_);
  return usage_;
}

void Pool::set_cap(std::size_t bytes) {
  backend_.release_finished();
  Blocks evicted;
  const std::scoped_lock lock(mutex_);
  usage_.cap = bytes;
  evicted = evict_beyond(bytes);
}

void Pool::trim() {
  backend_.release_finished();
  Blocks evicted;
  const std::scoped_lock lock(mutex_);
  evicted = evict_beyond(0);
}

Pool::Blocks Pool::evict_beyond(std::size_t bytes) {
  Blocks evicted;
  while (usage_.cached > bytes) {
    const std::size_t size = by_age_.front()->size;
    by_size_.erase(by_size_.lower_bound(size));
    evicted.splice(evicted.end(), by_age_, by_age_.begin());
    usage_.cached -= size;
  }
  return evicted;
}

}  // namespace metalloid::runtime
