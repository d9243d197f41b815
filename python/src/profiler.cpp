#include "bindings.h"

#include <metalloid/profiler.hpp>

#include <array>
#include <mutex>
#include <optional>
#include <vector>

namespace metalloid::python {
namespace {

/// Its callback runs on any thread, so it never enters Python.
class Collector {
 public:
  Collector() {
    profiler_.emplace([this](const ProfileRecord& record) {
      const std::scoped_lock lock(mutex_);
      records_.push_back(record);
    });
  }

  nb::list finish() {
    static constexpr std::array kKinds = {"kernel", "graph", "transfer", "compile"};
    static const nb::handle type = from_package("_profile", "ProfileRecord");
    without_gil([this] { profiler_.reset(); });
    const auto extents = [](Size3 size) { return nb::make_tuple(size.x, size.y, size.z); };
    nb::list result;
    for (const ProfileRecord& record : records_) {
      result.append(type(kKinds.at(static_cast<std::size_t>(record.kind)), to_text(record.name), to_text(record.op),
                         to_text(record.variant), to_text(record.device), record.duration.count(),
                         extents(record.threads), extents(record.threadgroup), record.bytes));
    }
    return result;
  }

 private:
  std::mutex mutex_;
  std::vector<ProfileRecord> records_;
  std::optional<Profiler> profiler_;
};

}  // namespace

void bind_profiler(nb::module_& module) {
  nb::class_<Collector>(module, "ProfileCollector").def(nb::init<>()).def("finish", &Collector::finish);
}

}  // namespace metalloid::python
