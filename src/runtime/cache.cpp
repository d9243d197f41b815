#include "runtime/cache.h"

#include "core/environment.h"
#include "runtime/disk_cache.h"

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>

namespace metalloid {
namespace {

namespace fs = std::filesystem;
using Contents = std::shared_ptr<const std::string>;

/// Pins a relative folder to the present working directory.
CacheSettings anchored(CacheSettings settings) {
  std::error_code error;
  if (!settings.directory.empty()) settings.directory = fs::absolute(settings.directory, error);
  return settings;
}

CacheSettings settings_from_environment() {
  CacheSettings settings;
  if (const auto folder = environment_text("METALLOID_CACHE_DIR")) {
    settings.directory = *folder;
  } else if (const auto xdg = environment_text("XDG_CACHE_HOME"); xdg && xdg->starts_with('/')) {
    settings.directory = fs::path(*xdg) / "metalloid";
  } else if (const auto home = environment_text("HOME")) {
    settings.directory = fs::path(*home) / ".cache" / "metalloid";
  }
  if (const auto mebibytes = environment_number("METALLOID_CACHE_MIB", 0, std::uint64_t{1} << 30)) {
    settings.disk_limit = *mebibytes << 20;
  }
  return anchored(settings);
}

/// Drops the least recently used entries first.
class MemoryCache {
 public:
  Contents find(const std::string& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    by_age_.splice(by_age_.end(), by_age_, found->second);
    return found->second->second;
  }

  void insert(const std::string& key, Contents contents, std::uint64_t limit) {
    if (index_.contains(key)) erase(key);
    if (contents->size() > limit) return;
    bytes_ += contents->size();
    index_[key] = by_age_.emplace(by_age_.end(), key, std::move(contents));
    while (bytes_ > limit) erase(by_age_.front().first);
  }

 private:
  void erase(const std::string& key) {
    const auto entry = index_.extract(key).mapped();
    bytes_ -= entry->second->size();
    by_age_.erase(entry);
  }

  std::list<std::pair<std::string, Contents>> by_age_;
  std::unordered_map<std::string, decltype(by_age_)::iterator> index_;
  std::uint64_t bytes_ = 0;
};

struct Cache {
  std::mutex mutex;
  CacheSettings settings = settings_from_environment();
  CacheStatistics statistics;
  MemoryCache memory;
  std::set<std::string> busy_keys;
  std::condition_variable key_released;
};

Cache& the_cache() {
  static auto* const instance = new Cache;
  return *instance;
}

class KeyLock {
 public:
  KeyLock(Cache& cache, const std::string& key) : cache_(cache), key_(key) {
    std::unique_lock lock(cache.mutex);
    cache.key_released.wait(lock, [&] { return cache.busy_keys.insert(key).second; });
  }
  KeyLock(const KeyLock&) = delete;
  KeyLock& operator=(const KeyLock&) = delete;
  ~KeyLock() {
    const std::scoped_lock lock(cache_.mutex);
    cache_.busy_keys.erase(key_);
    cache_.key_released.notify_all();
  }

 private:
  Cache& cache_;
  const std::string& key_;
};

}  // namespace

void runtime::fetch_cached(CacheStage stage, const std::string& key,
                           const std::function<bool(std::string_view)>& accept,
                           const std::function<std::string()>& make) {
  Cache& cache = the_cache();
  const KeyLock turn(cache, key);
  CacheStatistics::Stage& counts = cache.statistics.*stage;
  const auto keep = [&](std::uint64_t& count, Contents contents) {
    const std::scoped_lock lock(cache.mutex);
    ++count;
    cache.memory.insert(key, std::move(contents), cache.settings.memory_limit);
  };

  std::unique_lock lock(cache.mutex);
  const CacheSettings settings = cache.settings;
  const Contents remembered = cache.memory.find(key);
  lock.unlock();
  if (remembered && accept(*remembered)) {
    keep(counts.memory_hits, remembered);
    return;
  }

  const bool use_disk = !settings.directory.empty() && settings.disk_limit != 0;
  const DiskCache disk(settings.directory, settings.disk_limit);
  if (auto stored = use_disk ? disk.load(key) : std::nullopt; stored && accept(*stored)) {
    keep(counts.disk_hits, std::make_shared<std::string>(std::move(*stored)));
    return;
  }

  const Contents made = std::make_shared<std::string>(make());
  keep(counts.misses, made);
  if (use_disk) disk.store(key, *made);
}

CacheSettings cache_settings() {
  const std::scoped_lock lock(the_cache().mutex);
  return the_cache().settings;
}

void set_cache_settings(const CacheSettings& settings) {
  const std::scoped_lock lock(the_cache().mutex);
  the_cache().settings = anchored(settings);
  the_cache().memory = {};
}

CacheStatistics cache_statistics() {
  const std::scoped_lock lock(the_cache().mutex);
  return the_cache().statistics;
}

void clear_cache() {
  const CacheSettings settings = cache_settings();
  if (!settings.directory.empty()) runtime::DiskCache(settings.directory, settings.disk_limit).clear();
  const std::scoped_lock lock(the_cache().mutex);
  the_cache().memory = {};
}

}  // namespace metalloid
