// The part of Triton's backend API, version 1.19, that we call. No package has Triton's own headers, and the server's
// process supplies the definitions. Every call returns null or an error that the caller owns.
#pragma once

#include <cstddef>
#include <cstdint>

namespace metalloid::triton::api {

constexpr std::uint32_t kMajorVersion = 1;
/// The version of the newest call that we use, which asks whether a request is cancelled.
constexpr std::uint32_t kOldestMinorVersion = 16;
/// The version of the JSON form of a model's configuration.
constexpr std::uint32_t kConfigVersion = 1;
constexpr std::uint32_t kReleaseAll = 1;
constexpr std::uint32_t kFinalResponse = 1;

struct Backend;
struct Error;
struct Input;
struct Instance;
struct Message;
struct Model;
struct Output;
struct Request;
struct Response;

enum class Code { unknown, internal, not_found, invalid_argument, unavailable, unsupported, exists, cancelled };
enum class DataType { none, boolean, u8, u16, u32, u64, i8, i16, i32, i64, f16, f32, f64, bytes, bf16 };
enum class Memory { cpu, pinned, gpu };
enum class InstanceKind { automatic, cpu, gpu, model };
enum class Artifact { file_system };
enum class LogLevel { info, warning, error, verbose };

#pragma GCC visibility push(default)
extern "C" {

Error* TRITONSERVER_ErrorNew(Code, const char* message);
void TRITONSERVER_ErrorDelete(Error*);
Code TRITONSERVER_ErrorCode(Error*);
const char* TRITONSERVER_ErrorMessage(Error*);
Error* TRITONSERVER_LogMessage(LogLevel, const char* file, int line, const char* message);

Error* TRITONSERVER_MessageNewFromSerializedJson(Message**, const char* text, std::size_t size);
Error* TRITONSERVER_MessageSerializeToJson(Message*, const char** text, std::size_t* size);
Error* TRITONSERVER_MessageDelete(Message*);

Error* TRITONBACKEND_ApiVersion(std::uint32_t* major, std::uint32_t* minor);

Error* TRITONBACKEND_ModelVersion(Model*, std::uint64_t*);
Error* TRITONBACKEND_ModelRepository(Model*, Artifact*, const char** folder);
Error* TRITONBACKEND_ModelConfig(Model*, std::uint32_t version, Message**);
Error* TRITONBACKEND_ModelAutoCompleteConfig(Model*, bool*);
Error* TRITONBACKEND_ModelSetConfig(Model*, std::uint32_t version, Message*);
Error* TRITONBACKEND_ModelState(Model*, void**);
Error* TRITONBACKEND_ModelSetState(Model*, void*);

Error* TRITONBACKEND_ModelInstanceModel(Instance*, Model**);
Error* TRITONBACKEND_ModelInstanceKind(Instance*, InstanceKind*);
Error* TRITONBACKEND_ModelInstanceDeviceId(Instance*, std::int32_t*);
Error* TRITONBACKEND_ModelInstanceState(Instance*, void**);
Error* TRITONBACKEND_ModelInstanceSetState(Instance*, void*);
// The times are nanoseconds of std::chrono::steady_clock.
Error* TRITONBACKEND_ModelInstanceReportStatistics(Instance*, Request*, bool success, std::uint64_t start,
                                                   std::uint64_t compute_start, std::uint64_t compute_end,
                                                   std::uint64_t end);
Error* TRITONBACKEND_ModelInstanceReportBatchStatistics(Instance*, std::uint64_t batch_size, std::uint64_t start,
                                                        std::uint64_t compute_start, std::uint64_t compute_end,
                                                        std::uint64_t end);

Error* TRITONBACKEND_RequestInputCount(Request*, std::uint32_t*);
Error* TRITONBACKEND_RequestInputByIndex(Request*, std::uint32_t, Input**);
Error* TRITONBACKEND_RequestOutputCount(Request*, std::uint32_t*);
Error* TRITONBACKEND_RequestOutputName(Request*, std::uint32_t, const char**);
Error* TRITONBACKEND_RequestIsCancelled(Request*, bool*);
Error* TRITONBACKEND_RequestRelease(Request*, std::uint32_t flags);

Error* TRITONBACKEND_InputProperties(Input*, const char** name, DataType*, const std::int64_t** shape,
                                     std::uint32_t* rank, std::uint64_t* bytes, std::uint32_t* pieces);
// The memory and its device say what we would like, and then what we got.
Error* TRITONBACKEND_InputBuffer(Input*, std::uint32_t piece, const void**, std::uint64_t* bytes, Memory*,
                                 std::int64_t* device);
Error* TRITONBACKEND_OutputBuffer(Output*, void**, std::uint64_t bytes, Memory*, std::int64_t* device);

Error* TRITONBACKEND_ResponseNew(Response**, Request*);
Error* TRITONBACKEND_ResponseDelete(Response*);
Error* TRITONBACKEND_ResponseOutput(Response*, Output**, const char* name, DataType, const std::int64_t* shape,
                                    std::uint32_t rank);
/// Takes the response, but not the error.
Error* TRITONBACKEND_ResponseSend(Response*, std::uint32_t flags, Error*);

// What the server calls. backend.cpp has these.
Error* TRITONBACKEND_Initialize(Backend*);
Error* TRITONBACKEND_ModelInitialize(Model*);
Error* TRITONBACKEND_ModelFinalize(Model*);
Error* TRITONBACKEND_ModelInstanceInitialize(Instance*);
Error* TRITONBACKEND_ModelInstanceFinalize(Instance*);
/// If it succeeds, every request is ours to answer and release. Otherwise none is.
Error* TRITONBACKEND_ModelInstanceExecute(Instance*, Request**, std::uint32_t count);
}
#pragma GCC visibility pop

}  // namespace metalloid::triton::api
