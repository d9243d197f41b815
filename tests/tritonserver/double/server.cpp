#include "tritonserver/double/server.h"

namespace metalloid::triton::api {

struct Message {
  std::string text;
};

namespace {

template <typename T, typename Value>
Error* give(T* result, Value value) {
  *result = static_cast<T>(value);
  return nullptr;
}

Error* locate(const Row& row, Memory* memory, std::int64_t* device) {
  *memory = row.gpu ? Memory::gpu : Memory::cpu;
  return give(device, row.gpu.value_or(0));
}

Error* unsupported() { return new Error{Code::unsupported, "the double serves no decoder"}; }

}  // namespace

Error* TRITONSERVER_ErrorNew(Code code, const char* message) { return new Error{code, message}; }
void TRITONSERVER_ErrorDelete(Error* error) { delete error; }
Code TRITONSERVER_ErrorCode(Error* error) { return error->code; }
const char* TRITONSERVER_ErrorMessage(Error* error) { return error->message.c_str(); }
Error* TRITONSERVER_LogMessage(LogLevel, const char*, int, const char*) { return nullptr; }

Error* TRITONSERVER_MessageNewFromSerializedJson(Message**, const char*, std::size_t) { return unsupported(); }

Error* TRITONSERVER_MessageSerializeToJson(Message* message, const char** text, std::size_t* size) {
  *text = message->text.data();
  return give(size, message->text.size());
}

Error* TRITONSERVER_MessageDelete(Message* message) {
  delete message;
  return nullptr;
}

Error* TRITONBACKEND_ApiVersion(std::uint32_t* major, std::uint32_t* minor) {
  *major = kMajorVersion;
  return give(minor, kOldestMinorVersion);
}

Error* TRITONBACKEND_ModelVersion(Model*, std::uint64_t* version) { return give(version, 1); }
Error* TRITONBACKEND_ModelRepository(Model* model, Artifact*, const char** to) {
  return give(to, model->folder.c_str());
}
Error* TRITONBACKEND_ModelConfig(Model* model, std::uint32_t, Message** to) {
  return give(to, new Message{model->config});
}
Error* TRITONBACKEND_ModelAutoCompleteConfig(Model*, bool*) { return unsupported(); }
Error* TRITONBACKEND_ModelSetConfig(Model*, std::uint32_t, Message*) { return unsupported(); }
Error* TRITONBACKEND_ModelState(Model* model, void** state) { return give(state, model->state); }
Error* TRITONBACKEND_ModelSetState(Model* model, void* state) { return give(&model->state, state); }

Error* TRITONBACKEND_ModelInstanceModel(Instance* instance, Model** model) { return give(model, instance->model); }

Error* TRITONBACKEND_ModelInstanceKind(Instance* instance, InstanceKind* kind) {
  return give(kind, instance->gpu ? InstanceKind::gpu : InstanceKind::cpu);
}

Error* TRITONBACKEND_ModelInstanceDeviceId(Instance* instance, std::int32_t* id) {
  return give(id, instance->gpu.value_or(0));
}
Error* TRITONBACKEND_ModelInstanceState(Instance* instance, void** state) { return give(state, instance->state); }
Error* TRITONBACKEND_ModelInstanceSetState(Instance* instance, void* state) { return give(&instance->state, state); }

Error* TRITONBACKEND_ModelInstanceReportStatistics(Instance*, Request*, bool, std::uint64_t, std::uint64_t,
                                                   std::uint64_t, std::uint64_t) {
  return nullptr;
}

Error* TRITONBACKEND_ModelInstanceReportBatchStatistics(Instance*, std::uint64_t, std::uint64_t, std::uint64_t,
                                                        std::uint64_t, std::uint64_t) {
  return nullptr;
}

Error* TRITONBACKEND_RequestInputCount(Request*, std::uint32_t* count) { return give(count, 1); }
Error* TRITONBACKEND_RequestInputByIndex(Request* request, std::uint32_t, Input** to) { return give(to, &request->x); }
Error* TRITONBACKEND_RequestOutputCount(Request*, std::uint32_t* count) { return give(count, 1); }
Error* TRITONBACKEND_RequestOutputName(Request*, std::uint32_t, const char** name) { return give(name, "y"); }
Error* TRITONBACKEND_RequestIsCancelled(Request*, bool*) { return unsupported(); }
Error* TRITONBACKEND_RequestRelease(Request* request, std::uint32_t) { return give(&request->released, true); }

Error* TRITONBACKEND_InputProperties(Input* input, const char** name, DataType* type, const std::int64_t** shape,
                                     std::uint32_t* rank, std::uint64_t*, std::uint32_t* pieces) {
  *name = "x";
  *type = DataType::i32;
  *shape = input->shape.data();
  *rank = input->shape.size();
  return give(pieces, 1);
}

Error* TRITONBACKEND_InputBuffer(Input* input, std::uint32_t, const void** address, std::uint64_t* bytes,
                                 Memory* memory, std::int64_t* device) {
  *address = input->address;
  *bytes = input->shape.back() * sizeof(std::int32_t);
  return locate(*input, memory, device);
}

Error* TRITONBACKEND_OutputBuffer(Output* output, void** address, std::uint64_t, Memory* memory, std::int64_t* device) {
  *address = output->address;
  return locate(*output, memory, device);
}

Error* TRITONBACKEND_ResponseNew(Response** response, Request* request) { return give(response, &request->response); }
Error* TRITONBACKEND_ResponseDelete(Response*) { return nullptr; }

Error* TRITONBACKEND_ResponseOutput(Response* response, Output** output, const char*, DataType,
                                    const std::int64_t* shape, std::uint32_t rank) {
  response->y.shape.assign(shape, shape + rank);
  return give(output, &response->y);
}

Error* TRITONBACKEND_ResponseSend(Response* response, std::uint32_t, Error* error) {
  if (error != nullptr) response->error = error->message;
  return give(&response->sent, true);
}

}  // namespace metalloid::triton::api
