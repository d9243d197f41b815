// What a sweep has found so far, and what it is in the middle of. It outlives the process that runs the kernels, which
// is how a sweep goes on after a crash and resumes after an interruption. Only the build that wrote one reads it.
#pragma once

#include "harness/values.h"

#include <nlohmann/json.hpp>

#include <cstdio>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

namespace metalloid::tune {

struct Progress {
  /// By shape, then candidate.
  std::map<std::size_t, std::map<std::size_t, Json>> results;
  /// What the report says of each shape that is finished.
  std::map<std::size_t, Json> finished;
  /// Results from before this sweep was started again.
  std::size_t resumed = 0;
  /// Shapes in which compiling several candidates at once ended the process.
  std::set<std::size_t> serial;
  /// Seconds of the system's clock.
  double started = 0;
  /// Whether an earlier process has worked on it since then.
  bool is_continued = false;
};

class Journal {
 public:
  /// `key` tells this sweep from others. Two that run at once get a file each.
  Journal(const std::string& key, bool resume);

  /// Forgets everything if the device or the sources have changed, as `fingerprint` then has.
  Progress load(const std::string& fingerprint);

  /// A candidate is about to run, or with none, several are about to be compiled.
  void begin(std::size_t shape, std::optional<std::size_t> candidate) const;
  /// No candidate is to blame for what comes next.
  void end() const;
  /// Says why the step will end the process.
  void explain(std::string_view reason) const;
  bool blame(std::string_view reason) const;

  void add(std::size_t shape, std::size_t candidate, const Json& result) const;
  void finish(std::size_t shape, const std::map<std::size_t, Json>& results, const Json& summary) const;
  void remove() const;

 private:
  void append(const Json& record) const;
  std::vector<Json> records() const;

  std::filesystem::path path_;
  std::shared_ptr<std::FILE> file_;
};

double seconds_now();

}  // namespace metalloid::tune
