// One request, from when the server hands it over until it is answered and released.
#pragma once

#include "config.h"
#include "worker.h"

namespace metalloid::triton {

/// The server's clock.
std::uint64_t now();

/// For the server's statistics.
struct Times {
  std::uint64_t start = now();
  std::uint64_t compute_start = start;
  std::uint64_t compute_end = start;
};

struct Input {
  Shape shape;
  std::vector<Piece> pieces;
  bool given = false;
};

class Request {
 public:
  Request(api::Instance* instance, api::Request* request) : instance_(instance), request_(request) {}
  Request(Request&& other) noexcept;
  /// Fails it, if it is not finished.
  ~Request();

  /// One for each of the model's inputs. Their types, shapes and sizes are checked.
  std::vector<Input> read_inputs(const Config& config) const;
  bool is_cancelled() const;

  /// Adds an output to the next response, if the client wants it. The server may put it elsewhere than `gpu`.
  Piece add_output(const Port& port, const Shape& shape, std::size_t size, std::int64_t gpu);
  /// Sends a response that is not the last.
  void send();
  // Each sends the last response, and releases the request.
  void finish(const Times& times) noexcept { end(times, nullptr); }
  void fail(const std::exception& error) noexcept;
  bool is_finished() const { return request_ == nullptr; }

 private:
  using Response = Owner<api::Response, api::TRITONBACKEND_ResponseDelete>;

  bool wants(const Port& output) const;
  api::Error* open_response();
  void end(const Times& times, api::Error* error) noexcept;

  api::Instance* instance_;
  api::Request* request_;
  Response response_;
};

/// Counts one execution, of that many rows.
void report_batch(api::Instance* instance, std::size_t rows, const Times& times);

}  // namespace metalloid::triton
