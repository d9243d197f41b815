#pragma once

#include <string>

namespace metalloid::cli {

/// As they were typed.
struct TuneFlags {
  std::string manifest;
  std::string shapes;
  std::string folder;
  std::string device;
  std::string iterations;
  std::string warmup;
  std::string backends;
  std::string compare_all;
  double budget = 0;
  double timeout = 10;
  bool check = false;
  bool restart = false;
  bool no_save = false;
  bool disable_losers = false;
  std::string database;
  std::string html;
  std::string csv;
  bool json = false;
  bool quiet = false;
};

int tune_command(const TuneFlags& flags);

}  // namespace metalloid::cli
