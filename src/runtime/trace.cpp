#include <metalloid/error.hpp>
#include <metalloid/profiler.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <array>
#include <cerrno>
#include <fstream>
#include <map>
#include <mutex>
#include <system_error>
#include <vector>

namespace metalloid {

struct detail::TraceState {
  std::chrono::steady_clock::time_point origin = std::chrono::steady_clock::now();
  std::mutex mutex;
  std::vector<ProfileRecord> records;
  Profiler profiler{[this](const ProfileRecord& record) {
    const std::scoped_lock lock(mutex);
    records.push_back(record);
  }};
};

namespace {

using Json = nlohmann::json;
using Microseconds = std::chrono::duration<double, std::micro>;

Json details_of(const ProfileRecord& record) {
  const auto axes = [](Size3 size) { return fmt::format("{}x{}x{}", size.x, size.y, size.z); };
  Json details = Json::object();
  if (record.kind == ProfileRecord::Kind::kernel) {
    details["threads"] = axes(record.threads);
    details["threadgroup"] = axes(record.threadgroup);
  }
  if (record.kind == ProfileRecord::Kind::transfer) details["bytes"] = record.bytes;
  return details;
}

/// A device is shown as a process, and its streams as threads.
Json events_of(const std::vector<ProfileRecord>& records, std::chrono::steady_clock::time_point origin) {
  static constexpr std::array kCategories = {"kernel", "graph", "transfer", "compile"};
  struct Track {
    std::size_t id = 0;
    double end = 0;
  };
  Json events = Json::array();
  std::map<std::string, std::size_t> processes;
  std::map<std::pair<std::size_t, std::uint64_t>, Track> tracks;
  const auto label = [&](const char* what, std::size_t process, std::size_t thread, const std::string& name) {
    events.push_back({{"ph", "M"}, {"name", what}, {"pid", process}, {"tid", thread}, {"args", {{"name", name}}}});
  };

  for (const ProfileRecord& record : records) {
    const bool on_host = record.device.empty();
    const auto [process, new_process] = processes.try_emplace(record.device, processes.size() + 1);
    const std::size_t pid = process->second;
    // Perfetto takes a thread whose id is its process's for the main one, so the two ranges are kept apart.
    const auto [entry, new_track] = tracks.try_emplace({pid, record.track}, Track{tracks.size() + 1000});
    Track& track = entry->second;
    if (new_process) label("process_name", pid, track.id, on_host ? "compiler" : record.device);
    if (new_track)
      label("thread_name", pid, track.id, fmt::format("{} {}", on_host ? "thread" : "stream", record.track));

    // Perfetto drops a slice that overlaps the one before it, which rounding alone can cause.
    const double start = std::max(Microseconds(record.start - origin).count(), track.end);
    const double duration = Microseconds(record.duration).count();
    track.end = start + duration + 0.001;
    events.push_back({{"ph", "X"},
                      {"name", record.op.empty() ? record.name : record.op + "/" + record.variant + ": " + record.name},
                      {"cat", kCategories.at(static_cast<std::size_t>(record.kind))},
                      {"pid", pid},
                      {"tid", track.id},
                      {"ts", start},
                      {"dur", duration},
                      {"args", details_of(record)}});
  }
  return events;
}

}  // namespace

Trace::Trace() : state_(std::make_unique<detail::TraceState>()) {}

Trace::~Trace() = default;

void Trace::write(const std::filesystem::path& path) const {
  state_->profiler.flush();
  const std::scoped_lock lock(state_->mutex);
  const Json trace = {{"traceEvents", events_of(state_->records, state_->origin)}};
  std::ofstream file(path);
  file << trace.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
  file.close();
  if (!file) {
    throw ArgumentError(
        fmt::format("cannot write the trace to {}: {}", path.string(), std::generic_category().message(errno)));
  }
}

}  // namespace metalloid
