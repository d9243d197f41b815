#include "request.h"

#include <chrono>
#include <utility>

namespace metalloid::triton {
namespace {

std::int64_t gpu_of(api::Memory memory, std::int64_t device) { return memory == api::Memory::gpu ? device : kHost; }

}  // namespace

std::uint64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

Request::Request(Request&& other) noexcept
    : instance_(other.instance_),
      request_(std::exchange(other.request_, nullptr)),
      response_(std::move(other.response_)) {}

Request::~Request() {
  if (is_finished()) return;
  end({}, ServerError(api::TRITONSERVER_ErrorNew(api::Code::internal, "the backend could not run the request")).get());
}

std::vector<Input> Request::read_inputs(const Config& config) const {
  std::vector<Input> inputs(config.inputs.size());
  const auto count = get<std::uint32_t>(api::TRITONBACKEND_RequestInputCount, request_);
  for (std::uint32_t i = 0; i < count; ++i) {
    auto* source = get<api::Input*>(api::TRITONBACKEND_RequestInputByIndex, request_, i);
    const char* name = nullptr;
    api::DataType type{};
    const std::int64_t* extents = nullptr;
    std::uint32_t rank = 0;
    const auto pieces =
        get<std::uint32_t>(api::TRITONBACKEND_InputProperties, source, &name, &type, &extents, &rank, nullptr);
    const auto position = find_port(config.inputs, name);
    if (!position) continue;

    // The server makes most of these checks too, but not in every version, nor for shapes that overflow.
    const Port& port = config.inputs[*position];
    Input& input = inputs[*position];
    input = {.shape = {extents, extents + rank}, .pieces = {}, .given = true};
    if (type != port.type.server) refuse("expected {} for '{}'", port.type.name, name);
    if (!port.admits(input.shape)) refuse("expected the shape {} for '{}', but got {}", port.dims, name, input.shape);
    config.check_size(name, input.shape, port.type.dtype);

    std::uint64_t total = 0;
    for (std::uint32_t piece = 0; piece < pieces; ++piece) {
      const void* address = nullptr;
      std::uint64_t size = 0;
      api::Memory memory{};
      const auto device = get<std::int64_t>(api::TRITONBACKEND_InputBuffer, source, piece, &address, &size, &memory);
      if (size != 0)
        input.pieces.push_back({static_cast<std::byte*>(const_cast<void*>(address)), size, gpu_of(memory, device)});
      total += size;
    }
    if (total != port.bytes(input.shape)) {
      refuse("expected {} bytes for '{}', but got {}", port.bytes(input.shape), name, total);
    }
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].given && !config.inputs[i].optional) refuse("the input '{}' is missing", config.inputs[i].name);
  }
  return inputs;
}

bool Request::is_cancelled() const { return get<bool>(api::TRITONBACKEND_RequestIsCancelled, request_); }

bool Request::wants(const Port& output) const {
  const auto count = get<std::uint32_t>(api::TRITONBACKEND_RequestOutputCount, request_);
  for (std::uint32_t i = 0; i < count; ++i) {
    if (output.name == get<const char*>(api::TRITONBACKEND_RequestOutputName, request_, i)) return true;
  }
  return false;
}

api::Error* Request::open_response() {
  if (response_) return nullptr;
  api::Response* response = nullptr;
  api::Error* error = api::TRITONBACKEND_ResponseNew(&response, request_);
  response_.reset(response);
  return error;
}

Piece Request::add_output(const Port& port, const Shape& shape, std::size_t size, std::int64_t gpu) {
  if (!wants(port)) return {.size = size};
  check(open_response());
  api::Output* output = nullptr;
  check(api::TRITONBACKEND_ResponseOutput(response_.get(), &output, port.name.c_str(), port.type.server, shape.data(),
                                          shape.size()));
  void* address = nullptr;
  api::Memory memory = gpu == kHost ? api::Memory::cpu : api::Memory::gpu;
  std::int64_t device = gpu == kHost ? 0 : gpu;
  check(api::TRITONBACKEND_OutputBuffer(output, &address, size, &memory, &device));
  if (size == 0) return {};
  if (address == nullptr) throw Failure("the server has no memory for '" + port.name + "'", api::Code::unavailable);
  return {static_cast<std::byte*>(address), size, gpu_of(memory, device)};
}

void Request::send() {
  check(open_response());
  check(api::TRITONBACKEND_ResponseSend(response_.release(), 0, nullptr));
}

void Request::fail(const std::exception& error) noexcept {
  if (!is_finished()) end({}, to_server_error(error).get());
}

void Request::end(const Times& times, api::Error* error) noexcept {
  // First, so that a client that has its answer finds it counted.
  log_failure(api::TRITONBACKEND_ModelInstanceReportStatistics(instance_, request_, error == nullptr, times.start,
                                                               times.compute_start, times.compute_end, now()));
  log_failure(open_response());
  if (response_) log_failure(api::TRITONBACKEND_ResponseSend(response_.release(), api::kFinalResponse, error));
  log_failure(api::TRITONBACKEND_RequestRelease(std::exchange(request_, nullptr), api::kReleaseAll));
}

void report_batch(api::Instance* instance, std::size_t rows, const Times& times) {
  log_failure(api::TRITONBACKEND_ModelInstanceReportBatchStatistics(instance, rows, times.start, times.compute_start,
                                                                    times.compute_end, now()));
}

}  // namespace metalloid::triton
