#pragma once

#include "runtime/archive.h"
#include "runtime/digest.h"

#include <metalloid/cache.hpp>

#include <functional>
#include <string>
#include <string_view>

namespace metalloid::runtime {

using CacheStage = CacheStatistics::Stage CacheStatistics::*;

/// A key made of these values and of the identity of this build.
template <typename... T>
std::string cache_key(const T&... values) {
  return digest(pack(build_id(), values...));
}

/// Offers the key's entry in memory, then the one on disk, to `accept`. If it takes neither, keeps what `make`
/// returns. Threads that ask for one key take turns, so only the first of them makes it.
void fetch_cached(CacheStage stage, const std::string& key, const std::function<bool(std::string_view)>& accept,
                  const std::function<std::string()>& make);

}  // namespace metalloid::runtime
