// The functions that the server calls. No exception leaves them.
#include "model.h"

#include <mutex>

namespace metalloid::triton {
namespace {

/// One version of a model, on all its devices.
class ModelState {
 public:
  explicit ModelState(api::Model* handle) : config_(handle) {}

  std::shared_ptr<Model> load_on(const Worker& worker) {
    const std::scoped_lock lock(mutex_);
    std::weak_ptr<Model>& known = loaded_[worker.gpu()];
    if (auto model = known.lock()) return model;
    const auto load = config_.kind == Config::Kind::kernel ? load_kernel
                      : config_.kind == Config::Kind::op   ? load_op
                                                           : load_decoder;
    auto model = load(config_, worker);
    known = model;
    return model;
  }

 private:
  Config config_;
  std::mutex mutex_;
  std::map<std::int64_t, std::weak_ptr<Model>> loaded_;
};

Worker open_worker(api::Instance* instance) {
  const auto kind = get<api::InstanceKind>(api::TRITONBACKEND_ModelInstanceKind, instance);
  if (kind != api::InstanceKind::gpu) return Worker(kind == api::InstanceKind::cpu ? "cpu" : nullptr);
  return Worker(fmt::format("cuda:{}", get<std::int32_t>(api::TRITONBACKEND_ModelInstanceDeviceId, instance)).c_str());
}

ModelState* state_of(api::Model* model) {
  return static_cast<ModelState*>(get<void*>(api::TRITONBACKEND_ModelState, model));
}

Instance* state_of(api::Instance* instance) {
  return static_cast<Instance*>(get<void*>(api::TRITONBACKEND_ModelInstanceState, instance));
}

api::Error* guarded(const auto& body) {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return to_server_error(error).release();
  }
}

}  // namespace

api::Error* api::TRITONBACKEND_Initialize(Backend* /*backend*/) {
  return guarded([] {
    std::uint32_t major = 0;
    const auto minor = get<std::uint32_t>(TRITONBACKEND_ApiVersion, &major);
    if (major != kMajorVersion || minor < kOldestMinorVersion) {
      refuse("Metalloid needs version {}.{} or later of the backend API, but the server has {}.{}", kMajorVersion,
             kOldestMinorVersion, major, minor);
    }
  });
}

api::Error* api::TRITONBACKEND_ModelInitialize(Model* model) {
  return guarded([&] { check(TRITONBACKEND_ModelSetState(model, new ModelState(model))); });
}

api::Error* api::TRITONBACKEND_ModelFinalize(Model* model) {
  return guarded([&] { delete state_of(model); });
}

api::Error* api::TRITONBACKEND_ModelInstanceInitialize(Instance* instance) {
  return guarded([&] {
    Worker worker = open_worker(instance);
    const auto model = state_of(get<Model*>(TRITONBACKEND_ModelInstanceModel, instance))->load_on(worker);
    check(TRITONBACKEND_ModelInstanceSetState(instance, model->create_instance(instance, std::move(worker)).release()));
  });
}

api::Error* api::TRITONBACKEND_ModelInstanceFinalize(Instance* instance) {
  return guarded([&] { delete state_of(instance); });
}

api::Error* api::TRITONBACKEND_ModelInstanceExecute(Instance* instance, Request** handles, std::uint32_t count) {
  return guarded([&] {
    std::vector<triton::Request> requests;
    requests.reserve(count);
    // From here on they are ours, so the server must hear of no error. One that is left unanswered fails as it goes.
    for (Request* handle : std::span(handles, count)) requests.emplace_back(instance, handle);
    log_failure(guarded([&] { state_of(instance)->execute(requests); }));
  });
}

}  // namespace metalloid::triton
