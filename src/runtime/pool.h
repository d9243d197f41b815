#pragma once

#include "runtime/backend.h"

#include <list>
#include <map>
#include <memory>
#include <mutex>

namespace metalloid::runtime {

/// Keeps a device's freed memory for reuse. Queued work holds on to its buffers, so a block comes back only when
/// every stream has finished with it.
class Pool {
 public:
  explicit Pool(Backend& backend);

  /// Throws OutOfMemoryError.
  std::unique_ptr<Block> take(std::size_t bytes);
  void give_back(std::unique_ptr<Block> block);

  PoolUsage usage();
  void set_cap(std::size_t bytes);
  /// Frees all that is cached, and leaves the cap as it is.
  void trim();

 private:
  using Blocks = std::list<std::unique_ptr<Block>>;

  std::unique_ptr<Block> find(std::size_t size);
  std::unique_ptr<Block> reuse(std::size_t size);
  /// The caller holds the mutex, and destroys the result after releasing it: freeing may wait for the device.
  Blocks evict_beyond(std::size_t bytes);

  Backend& backend_;
  std::mutex mutex_;
  PoolUsage usage_;
  Blocks by_age_;
  /// Blocks of one size are in order of age.
  std::multimap<std::size_t, Blocks::iterator> by_size_;
};

}  // namespace metalloid::runtime
