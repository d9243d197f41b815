// The winners in memory: the user's, which follow their file, and those that ship with the library.
#include "select/tuned.h"

#include "core/embedded.h"
#include "select/database.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <ranges>

namespace metalloid {

/// The contents of src/select/defaults/.
std::span<const EmbeddedFile> shipped_winners();

namespace select {
namespace {

using Clock = std::chrono::steady_clock;

/// How long a change to the file may go unseen.
constexpr std::chrono::milliseconds kLookInterval(20);

TuneValues to_values(const Json& object) {
  TuneValues values;
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>())
    values.emplace(name, to_value(value).value());
  return values;
}

struct Winners {
  /// Both are by device, then name.
  std::map<std::pair<std::string, std::string>, std::map<std::string, Winner>> ops;
  std::map<std::pair<std::string, std::string>, std::vector<std::pair<TuneValues, TunedKernel>>> kernels;

  /// `device_field` names what a device is known by.
  void add(const Json& database, const char* device_field) {
    for (const Json& entry : database.at("winners")) {
      try {
        add_one(entry, entry.at(device_field));
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): one damaged entry does not spoil the rest
      }
    }
  }

  void add_one(const Json& entry, const std::string& device) {
    const TuneValues parameters = to_values(entry.at("parameters"));
    if (entry.contains("kernel")) {
      kernels[{device, entry.at("kernel")}].emplace_back(
          to_values(entry.at("shape")), TunedKernel{entry.at("variant"), parameters, entry.value("time_us", 0.0)});
      return;
    }
    Winner winner{entry.at("variant"), {}};
    for (const auto& [name, value] : parameters) winner.settings.emplace(name, std::get<std::int64_t>(value));
    ops[{device, entry.at("op")}].insert_or_assign(entry.at("shape").get<std::string>(), std::move(winner));
  }

  std::optional<Winner> find(const std::string& device, const OpProblem& problem) const {
    const auto shapes = ops.find({device, problem.op});
    if (shapes == ops.end()) return std::nullopt;
    const auto found = shapes->second.find(shape_key(problem));
    return found == shapes->second.end() ? std::nullopt : std::optional(found->second);
  }
};

/// They serve every device of the architecture that they were measured on.
const Winners& shipped() {
  static const auto* const winners = [] {
    auto* all = new Winners;
    for (const EmbeddedFile& file : shipped_winners()) {
      if (file.path.ends_with(".json")) all->add(parse_database(file.text), "architecture");
    }
    return all;
  }();
  return *winners;
}

/// Changes when the file does. Writers replace it, which gives it a new inode.
std::string stamp_of(const std::filesystem::path& path) {
  struct stat status = {};
  if (path.empty() || stat(path.c_str(), &status) != 0) return is_off() ? "off" : "";
  std::error_code ignored;
  const auto written = std::filesystem::last_write_time(path, ignored).time_since_epoch();
  return fmt::format("{} {} {} {}", path.string(), status.st_ino, status.st_size,
                     static_cast<std::int64_t>(written.count()));
}

class UserWinners {
 public:
  static UserWinners& instance() {
    static auto* const winners = new UserWinners;
    return *winners;
  }

  std::uint64_t generation() {
    if (Clock::now() >= next_look_.load(std::memory_order_acquire)) look();
    return generation_.load(std::memory_order_acquire);
  }

  /// Null if the database is off.
  std::shared_ptr<const Winners> look() {
    const std::scoped_lock lock(mutex_);
    const std::filesystem::path path = database_path();
    if (std::string stamp = stamp_of(path); stamp != stamp_) {
      stamp_ = std::move(stamp);
      winners_ = is_off() ? nullptr : load(path);
      ++generation_;
    }
    next_look_.store(Clock::now() + kLookInterval, std::memory_order_release);
    return winners_;
  }

 private:
  static std::shared_ptr<const Winners> load(const std::filesystem::path& path) {
    auto winners = std::make_shared<Winners>();
    try {
      winners->add(read_database(path), "device");
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): an op runs without it, and the tuner reports it
    }
    return winners;
  }

  std::mutex mutex_;
  std::string stamp_;
  std::shared_ptr<const Winners> winners_ = std::make_shared<Winners>();
  std::atomic<std::uint64_t> generation_ = 0;
  std::atomic<Clock::time_point> next_look_ = Clock::time_point::min();
};

}  // namespace

std::optional<Winner> find_winner(const OpProblem& problem, bool uses_shipped) {
  const std::shared_ptr<const Winners> users = UserWinners::instance().look();
  if (!users) return std::nullopt;
  const DeviceInfo& device = problem.device.info();
  if (auto winner = users->find(device.name, problem)) return winner;
  return uses_shipped && device.backend != "cpu" ? shipped().find(device.architecture, problem) : std::nullopt;
}

std::uint64_t generation() { return UserWinners::instance().generation(); }

}  // namespace select

std::optional<TunedKernel> find_tuned(const Device& device, std::string_view name, const TuneValues& shape) {
  const auto winners = select::UserWinners::instance().look();
  if (!winners) return std::nullopt;
  const auto found = winners->kernels.find({device.info().name, std::string(name)});
  if (found == winners->kernels.end()) return std::nullopt;
  // If the manifest has come to use more sizes, the later entries are the ones that have them.
  for (const auto& [sizes, winner] : std::views::reverse(found->second)) {
    if (std::ranges::includes(shape, sizes)) return winner;
  }
  return std::nullopt;
}

}  // namespace metalloid
