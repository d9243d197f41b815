#include "tune/journal.h"

#include "harness/refuse.h"
#include "harness/text.h"

#include <metalloid/cache.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>

namespace metalloid::tune {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxSweepsAtOnce = 64;
/// The journal of a sweep that is not resumed within this time is removed.
constexpr std::chrono::days kLifetime(30);

std::shared_ptr<std::FILE> own(std::FILE* file) {
  return file == nullptr ? nullptr : std::shared_ptr<std::FILE>(file, std::fclose);
}

/// Takes the file's lock, and returns 0; or else returns the process that has it.
pid_t lock(std::FILE* file) {
  struct flock whole = {};
  whole.l_type = F_WRLCK;
  if (fcntl(fileno(file), F_SETLK, &whole) == 0) return 0;
  return fcntl(fileno(file), F_GETLK, &whole) == 0 && whole.l_type != F_UNLCK ? whole.l_pid : -1;
}

}  // namespace

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Journal::Journal(const std::string& key, bool resume) {
  const fs::path cache = cache_settings().directory;
  const fs::path folder = cache / "sweeps";
  std::error_code ignored;
  if (!cache.empty() && !fs::create_directories(folder, ignored)) {
    for (const fs::directory_entry& old : fs::directory_iterator(folder, ignored)) {
      if (old.last_write_time(ignored) < fs::file_time_type::clock::now() - kLifetime) fs::remove(old, ignored);
    }
  }
  for (int number = 0; number < kMaxSweepsAtOnce && !cache.empty() && !file_; ++number) {
    path_ = folder / fmt::format("{}-{}", key, number);
    file_ = own(std::fopen(path_.c_str(), "a+e"));
    const pid_t holder = file_ ? lock(file_.get()) : -1;
    // A worker that was started afresh opens its parent's journal again.
    if (holder != 0 && holder == getppid()) return;
    if (holder != 0) file_.reset();
  }
  if (!file_) {
    path_.clear();
    file_ = own(std::tmpfile());
  }
  if (!file_ || (!resume && ftruncate(fileno(file_.get()), 0) != 0)) {
    fail("cannot keep the sweep's progress: {}", std::generic_category().message(errno));
  }
  append({{"started", seconds_now()}});
}

void Journal::append(const Json& record) const {
  // The first newline ends a record that an interruption cut short.
  const std::string line = "\n" + record.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (write(fileno(file_.get()), line.data(), line.size()) != std::ssize(line)) {
    fail("cannot keep the sweep's progress in {}: the disk may be full", path_.string());
  }
}

std::vector<Json> Journal::records() const {
  std::string text;
  std::array<char, 65536> piece = {};
  for (ssize_t count = 0; (count = pread(fileno(file_.get()), piece.data(), piece.size(), std::ssize(text))) > 0;) {
    text.append(piece.data(), static_cast<std::size_t>(count));
  }
  std::vector<Json> records;
  for (const std::string_view line : split(text, '\n')) {
    Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (record.is_object()) records.push_back(std::move(record));
  }
  return records;
}

Progress Journal::load(const std::string& fingerprint) {
  append({{"fingerprint", fingerprint}});
  Progress progress;
  Json last_fingerprint;
  int processes = 0;
  for (const Json& record : records()) {
    if (record.contains("started")) {
      progress.started = record["started"];
      processes = 0;
      progress.resumed = 0;
      for (const auto& shape : progress.results) progress.resumed += shape.second.size();
    } else if (record.contains("fingerprint")) {
      if (std::exchange(last_fingerprint, record["fingerprint"]) != record["fingerprint"]) {
        progress = {{}, {}, 0, {}, progress.started};
      }
      progress.is_continued = ++processes > 1;
    } else if (record.contains("serial")) {
      progress.serial.insert(record["serial"].get<std::size_t>());
    } else if (record.contains("results")) {
      const std::size_t shape = record["shape"];
      if (record.contains("summary")) {
        progress.finished[shape] = record["summary"];
        progress.results[shape].clear();
      }
      for (const Json& pair : record["results"]) progress.results[shape][pair[0].get<std::size_t>()] = pair[1];
    }
  }
  return progress;
}

void Journal::begin(std::size_t shape, std::optional<std::size_t> candidate) const {
  append({{"begin", shape}, {"candidate", candidate ? Json(*candidate) : Json()}});
}

void Journal::end() const { append(Json::object()); }

void Journal::explain(std::string_view reason) const { append({{"reason", reason}}); }

bool Journal::blame(std::string_view reason) const {
  std::vector<Json> all = records();
  Json result = {{"status", "failed"}, {"reason", reason}};
  if (!all.empty() && all.back().contains("reason")) {
    result["reason"] = all.back()["reason"];
    all.pop_back();
  }
  if (all.empty() || !all.back().contains("begin")) return false;
  const Json& step = all.back();
  if (step["candidate"].is_null()) {
    append({{"serial", step["begin"]}});
  } else {
    add(step["begin"], step["candidate"], result);
  }
  return true;
}

void Journal::add(std::size_t shape, std::size_t candidate, const Json& result) const {
  append({{"shape", shape}, {"results", std::map<std::size_t, Json>{{candidate, result}}}});
}

void Journal::finish(std::size_t shape, const std::map<std::size_t, Json>& results, const Json& summary) const {
  append({{"shape", shape}, {"results", results}, {"summary", summary}});
}

void Journal::remove() const {
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
  std::ignore = ftruncate(fileno(file_.get()), 0);
  append({{"started", seconds_now()}});
}

}  // namespace metalloid::tune
