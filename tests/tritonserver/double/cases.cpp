// One model on the CPU and on two GPUs, against doubles of the server and of NVIDIA's driver.
#include "runtime/cuda_double/driver.h"
#include "runtime/cuda_double/parameter.h"
#include "runtime/kernels.h"
#include "support/temporary_folder.h"
#include "tritonserver/double/server.h"

#include <gmock/gmock.h>
#include <metalloid/metalloid.hpp>

#include <array>
#include <deque>

namespace metalloid::test {
namespace {

namespace api = triton::api;
using cuda_double::parameter;
using cuda_double::state;
using testing::HasSubstr;
using Place = std::optional<int>;

constexpr int kLength = 8;
constexpr int kBias = 1000;
constexpr std::array<Place, 3> kPlaces = {std::nullopt, 0, 1};

constexpr const char* kSource = R"(
  kernel void add(device const int* x, device int* y, device const int* bias, constant int& count,
                  uint i [[thread_position_in_grid]]) {
    if (int(i) < count) y[i] = x[i] + bias[0];
  })";

constexpr const char* kConfig = R"({
  "max_batch_size": 16,
  "input": [{"name": "x", "data_type": "TYPE_INT32", "dims": [-1]}],
  "output": [{"name": "y", "data_type": "TYPE_INT32", "dims": [-1]}],
  "parameters": {"bind.count": {"string_value": "x.size"}}
})";

/// The driver's double has checked that all three are in the memory of the launch's GPU.
void add_on_host(const cuda_double::Launch& launch) {
  for (int i = 0; i < parameter<int>(launch, 3); ++i) {
    parameter<int*>(launch, 1)[i] = parameter<int*>(launch, 0)[i] + *parameter<int*>(launch, 2);
  }
}

Device device_at(Place place) { return Device::open(place ? "cuda:" + std::to_string(*place) : "cpu"); }

std::string message_of(api::Error* error) { return error ? std::unique_ptr<api::Error>(error)->message : ""; }

Buffer upload(Place place, const std::vector<int>& values) {
  const Device device = device_at(place);
  Buffer buffer = device.allocate(values.size() * sizeof(int));
  device.stream().write(buffer, values);
  device.stream().synchronize();
  return buffer;
}

/// A request, with the memory of its input and its output.
struct Call {
  Call(int first, Place from, Place to)
      : first(first), x(upload(from, ramp(kLength, first))), y(upload(to, ramp(kLength, -99))) {
    request.x = {{x.address(), from, {1, kLength}}};
    request.response.y = {{y.address(), to, {}}};
  }

  /// The read is on another stream than the backend's, so it misses any copy that the backend did not wait for.
  void expect_answer() const {
    EXPECT_TRUE(request.response.sent && request.released);
    EXPECT_EQ(request.response.error, "");
    EXPECT_EQ(request.response.y.shape, request.x.shape);
    EXPECT_EQ(y.device().stream().read<int>(y), ramp(kLength, first + kBias));
  }

  int first;
  Buffer x;
  Buffer y;
  api::Request request;
};

class SeveralGpus : public testing::Test {
 protected:
  void SetUp() override {
    folder_.write("1/model.metal", kSource);
    save_npy(folder_.path() / "1/bias.npy", Tensor::full({1}, kBias, DType::int32, device_at({})));
    state().launches.clear();
    state().kernel = add_on_host;
    ASSERT_EQ(message_of(api::TRITONBACKEND_Initialize(nullptr)), "");
    ASSERT_EQ(message_of(api::TRITONBACKEND_ModelInitialize(&model_)), "");
  }

  void TearDown() override {
    for (api::Instance& each : instances_) EXPECT_EQ(message_of(api::TRITONBACKEND_ModelInstanceFinalize(&each)), "");
    EXPECT_EQ(message_of(api::TRITONBACKEND_ModelFinalize(&model_)), "");
    cuda_double::run_everything();
    EXPECT_THAT(state().violations, testing::IsEmpty());
  }

  api::Instance& start(Place place, const std::string& error = "") {
    api::Instance& instance = instances_.emplace_back(&model_, place);
    const std::string message = message_of(api::TRITONBACKEND_ModelInstanceInitialize(&instance));
    EXPECT_EQ(message.empty(), error.empty()) << message;
    EXPECT_THAT(message, HasSubstr(error));
    return instance;
  }

  static void execute(api::Instance& instance, std::vector<api::Request*> requests) {
    EXPECT_EQ(message_of(api::TRITONBACKEND_ModelInstanceExecute(&instance, requests.data(), requests.size())), "");
  }

 private:
  TemporaryFolder folder_;
  api::Model model_{folder_.path().string(), kConfig};
  std::deque<api::Instance> instances_;
};

TEST_F(SeveralGpus, ATensorIsUsedInPlaceOnItsOwnGpuAndCopiedFromAnywhereElse) {
  for (const Place place : kPlaces) {
    api::Instance& instance = start(place);
    for (const Place from : kPlaces) {
      for (const Place to : kPlaces) {
        SCOPED_TRACE(testing::PrintToString(std::array{place, from, to}));
        state().launches.clear();
        Call call(7, from, to);
        execute(instance, {&call.request});
        call.expect_answer();
        ASSERT_EQ(state().launches.size(), place ? 1 : 0);
        if (!place) continue;
        EXPECT_EQ(state().launches[0].device, place);
        EXPECT_EQ(parameter<void*>(state().launches[0], 0) == call.x.address(), from == place);
        EXPECT_EQ(parameter<void*>(state().launches[0], 1) == call.y.address(), to == place);
      }
    }
  }
}

TEST_F(SeveralGpus, ABatchFromEveryDeviceIsOneLaunch) {
  for (const Place place : kPlaces) {
    std::deque<Call> calls;
    std::vector<api::Request*> requests;
    for (const Place to : kPlaces) {
      for (const Place from : kPlaces) {
        requests.push_back(&calls.emplace_back(10 * static_cast<int>(calls.size()), from, to).request);
      }
    }
    state().launches.clear();
    execute(start(place), requests);
    for (const Call& call : calls) call.expect_answer();
    EXPECT_EQ(state().launches.size(), place ? 1 : 0);
  }
}

TEST_F(SeveralGpus, EachGpuHasOneCopyOfTheWeightsAndCodeOfItsOwn) {
  for (const int gpu : {0, 0, 1, 1}) {
    Call call(0, {}, {});
    execute(start(gpu), {&call.request});
    call.expect_answer();
  }
  const auto bias = [](std::size_t launch) { return parameter<void*>(state().launches.at(launch), 2); };
  EXPECT_EQ(bias(0), bias(1));
  EXPECT_EQ(bias(2), bias(3));
  EXPECT_NE(bias(0), bias(2));
  EXPECT_THAT(state().launches[0].ptx, HasSubstr("sm_90"));
  EXPECT_THAT(state().launches[2].ptx, HasSubstr("sm_80"));
}

TEST_F(SeveralGpus, AGpuThatCannotBeUsedFailsItsOwnInstance) {
  start(2, "sm_70");
  start(3, "'cuda:0', 'cuda:1'");
  Call call(0, 0, 1);
  execute(start(1), {&call.request});
  call.expect_answer();
}

// It comes last, as the GPU is lost to the process.
TEST_F(SeveralGpus, AFaultOnOneGpuLeavesTheOtherServing) {
  api::Instance& faulty = start(0);
  api::Instance& sound = start(1);
  Call lost(0, {}, {});
  Call unreachable(0, 0, {});
  Call served(0, {}, 1);
  state().fault_next_kernel = true;
  execute(faulty, {&lost.request});
  execute(sound, {&unreachable.request, &served.request});
  EXPECT_THAT(lost.request.response.error, HasSubstr("ILLEGAL_ADDRESS"));
  EXPECT_THAT(unreachable.request.response.error, HasSubstr("ILLEGAL_ADDRESS"));
  served.expect_answer();
}

}  // namespace
}  // namespace metalloid::test
