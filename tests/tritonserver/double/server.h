// A double of Triton's server, for what a real one cannot do without several GPUs. It has the calls that a kernel's
// model makes, and each of its handles is a struct that a test fills in.
#pragma once

#include "server_api.h"

#include <optional>
#include <string>
#include <vector>

namespace metalloid::triton::api {

struct Error {
  Code code;
  std::string message;
};

struct Model {
  /// It holds the folder of version 1.
  std::string folder;
  /// The JSON form of config.pbtxt.
  std::string config;
  void* state = nullptr;
};

struct Instance {
  Model* model = nullptr;
  /// With none, it is on the CPU.
  std::optional<int> gpu;
  void* state = nullptr;
};

/// One run of int32 values, as a batch of one row.
struct Row {
  void* address = nullptr;
  std::optional<int> gpu;
  std::vector<std::int64_t> shape;
};

struct Input : Row {};
/// It lies where the test put it, whatever memory the backend asks for.
struct Output : Row {};

struct Response {
  Output y;
  bool sent = false;
  std::string error;
};

struct Request {
  Input x;
  Response response;
  bool released = false;
};

}  // namespace metalloid::triton::api
