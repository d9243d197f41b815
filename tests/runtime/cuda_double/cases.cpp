// The CUDA back end against a double of the driver. Each case has a process of its own.
#include "runtime/cuda_double/driver.h"
#include "runtime/cuda_double/parameter.h"
#include "runtime/kernels.h"

#include <metalloid/op.hpp>
#include <metalloid/tensor_map.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <thread>

namespace {
thread_local std::size_t allocations = 0;
}

void* operator new(std::size_t size) {
  if (!cuda_double::is_inside()) ++allocations;
  return std::malloc(size);
}
void operator delete(void* address) noexcept { std::free(address); }
void operator delete(void* address, std::size_t /*size*/) noexcept { std::free(address); }

namespace metalloid::test {
namespace {

using cuda_double::parameter;
using cuda_double::state;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::size_t kMebibyte = std::size_t{1} << 20;

class Cuda : public testing::Test {
 protected:
  void TearDown() override {
    if (state().initialised) cuda_double::run_everything();
    EXPECT_THAT(state().violations, testing::IsEmpty());
  }

  static Device gpu() { return Device::open("cuda"); }

  static cuda_double::Launch run(const Launch& launch) {
    gpu().stream().dispatch(launch);
    gpu().stream().synchronize();
    return state().launches.at(state().launches.size() - 1);
  }
};

TEST_F(Cuda, TheCpuDoesNotStartTheDriverAndListingMakesNoContext) {
  const Buffer data = Device::open("cpu").allocate(4);
  data.device().stream().dispatch(add(data, data, 1));
  data.device().stream().synchronize();
  EXPECT_FALSE(state().initialised);
  EXPECT_EQ(Device::all().size(), 3);
  EXPECT_EQ(state().contexts_retained, 0);
}

TEST_F(Cuda, GpusComeFirstAndAnOldOneIsRefused) {
  std::vector<std::string> rows;
  for (const Device& device : Device::all()) rows.push_back(device.info().id + " " + device.info().architecture);
  EXPECT_THAT(rows, ElementsAre("cuda:0 sm_90", "cuda:1 sm_80", testing::StartsWith("cpu")));
  EXPECT_EQ(Device::best().info().name, "Double 0");
  EXPECT_ERROR(DeviceError, Device::open("cuda:2"), "Double 2 is sm_70", "sm_75");
  EXPECT_ERROR(ArgumentError, Device::open("cuda:3"), "'cuda:0', 'cuda:1'");
}

// The double has only what CUDA 11 has.
TEST_F(Cuda, HopperWithAnOldDriverGetsThePortableVariants) {
  const Layout matrix{{1024, 1024}, DType::float16};
  EXPECT_EQ(Op::find("matmul").plan(gpu(), {matrix, matrix}).variant(), "simdgroup_matrix");
  const Layout heads{{1, 4, 256, 64}, DType::float16};
  EXPECT_EQ(Op::find("scaled_dot_product_attention").plan(gpu(), {heads, heads, heads}).variant(), "flash");
  EXPECT_ERROR(ArgumentError, tensor_map(Tensor::empty({8, 8}, DType::float16, gpu()), {8, 8}), "CUDA 12");
}

TEST_F(Cuda, ADriverThatDoesNotStartLeavesTheCpu) {
  state().init_result = 100;
  EXPECT_EQ(Device::best().info().id, "cpu");
  EXPECT_ERROR(DeviceError, Device::open("cuda:1"), "did not start", "the double's words");
}

TEST_F(Cuda, ALaunchIsFlatWithItsValuesAndGeometryAsParameters) {
  const Buffer data = gpu().allocate(4096);
  const auto launch = run(add(data.slice(64), data, 42).threads({100, 7}, Size3{10, 5}));
  EXPECT_THAT(launch.grid, ElementsAre(10, 2, 1));
  EXPECT_EQ(launch.block, 64);
  EXPECT_EQ(parameter<void*>(launch, 0), data.slice(64).address());
  EXPECT_THAT((parameter<std::array<int, 4>>(launch, 2)), ElementsAre(42, 0, 0, 0));
  EXPECT_THAT((parameter<std::array<unsigned, 9>>(launch, 3)), ElementsAre(100, 7, 1, 10, 2, 1, 10, 5, 1));
}

TEST_F(Cuda, GridsBeyondCudasLimitsAreFolded) {
  const Buffer data = gpu().allocate(4);
  EXPECT_THAT(run(add(data, data, 0).threadgroups({3, 65535, 2}, {1})).grid, ElementsAre(3, 65535, 2));
  for (const Size3 groups : {Size3{3, 65536}, Size3{1, 1, 65536}, Size3{0xFFFFFFFF}, Size3{1 << 23, 1 << 23}}) {
    const auto grid = run(add(data, data, 0).threadgroups(groups, {1})).grid;
    const std::uint64_t wanted = std::uint64_t{groups.x} * groups.y * groups.z;
    EXPECT_LT((std::uint64_t{grid[0]} * grid[1]) - wanted, grid[1]);
  }
}

TEST_F(Cuda, TheLargestValuesSpillToMemoryThatLastsUntilTheyHaveRun) {
  gpu().set_pool_cap(0);
  Launch launch(gpu().compile({"kernel void k(constant int* a, constant int* b, constant int* c) {}"}).pipeline("k"));
  launch.value(0, std::array<int, 512>{1}).value(1, std::array<int, 1024>{2}).value(2, 3).threads({1});
  gpu().stream().dispatch(launch);
  const auto second = run(launch.value(1, std::array<int, 1024>{4}));
  EXPECT_EQ(parameter<int>(second, 0), 1);
  EXPECT_EQ(*parameter<int*>(second, 1), 4);
  EXPECT_EQ(parameter<int>(second, 2), 3);
  EXPECT_NE(parameter<int*>(state().launches.at(0), 1), parameter<int*>(second, 1));
}

TEST_F(Cuda, SharedMemoryPastTheDefaultIsAskedFor) {
  const Source source{
      "kernel void k(threadgroup char* a [[threadgroup(0)]], threadgroup int* b [[threadgroup(1)]]) {}"};
  Launch launch(gpu().compile(source, {.dialect = Dialect::native}).pipeline("k"));
  EXPECT_EQ(run(launch.threadgroup_memory(0, 1).threadgroup_memory(1, 16).threads({1})).shared_bytes, 128);
  const auto large = run(launch.threadgroup_memory(1, 100'000));
  EXPECT_EQ(large.shared_bytes, 100'096);
  EXPECT_EQ(parameter<unsigned>(large, 1), 16);
}

TEST_F(Cuda, AnAlignmentIsAssumedOnlyWhereTheLaunchHasIt) {
  const Source source{R"(kernel void k(device const float* in, device float4* out, constant uint& stride,
                                       uint i [[thread_position_in_grid]]) {
                           out[i] = *(device const float4*)(in + i * stride);
                         })"};
  const Buffer in = gpu().allocate(4096);
  Launch launch(gpu().compile(source).pipeline("k"));
  launch.buffer(1, gpu().allocate(4096)).threads({32}, Size3{32});
  const auto tests_alignment = [&](std::size_t offset, std::uint32_t stride) {
    return run(launch.buffer(0, in.slice(offset)).value(2, stride)).ptx.find("bra") != std::string::npos;
  };
  EXPECT_FALSE(tests_alignment(0, 16));
  EXPECT_TRUE(tests_alignment(4, 16));
  EXPECT_TRUE(tests_alignment(0, 6));
  EXPECT_FALSE(tests_alignment(16, 4));
}

TEST_F(Cuda, DispatchAllocatesNothingAndMakesNoEventOrContextSwitch) {
  const std::array buffers = {gpu().allocate(4096), gpu().allocate(4096), gpu().allocate(4096)};
  const Stream stream = gpu().stream();
  Launch launch = add(buffers[0], buffers[2], 0);
  const auto dispatch_many = [&] {
    for (std::uint32_t i = 0; i < 2000; ++i) {
      stream.dispatch(launch.buffer("out", buffers.at(i % 2)).value(2, i).threads({256 + (i % 2)}, Size3{256}));
    }
  };
  dispatch_many();
  stream.synchronize();
  ASSERT_GT(allocations, 0);

  const auto counts = [] { return std::tuple(allocations, state().events_recorded, state().context_switches); };
  const auto before = counts();
  dispatch_many();
  EXPECT_EQ(counts(), before);
}

TEST_F(Cuda, MemoryIsReusedOnlyAfterEveryStreamHasFinished) {
  const Stream quick = gpu().create_stream();
  std::optional slow = gpu().create_stream();
  std::optional buffer = gpu().allocate(kMebibyte);
  const void* address = buffer->address();
  slow->dispatch(add(*buffer, *buffer, 1));
  quick.fill(*buffer, 0);
  slow.reset();
  buffer.reset();
  quick.synchronize();

  const Buffer other = gpu().allocate(kMebibyte);
  EXPECT_NE(other.address(), address);
  cuda_double::run_everything();
  EXPECT_EQ(gpu().allocate(kMebibyte).address(), address);
}

TEST_F(Cuda, AFullDeviceWaitsAndEmptiesThePoolBeforeItFails) {
  gpu().set_pool_cap(cuda_double::kMemory);
  gpu().stream().fill(gpu().allocate(20 * kMebibyte).slice(0, 1), 0);
  gpu().allocate(30 * kMebibyte);
  const Buffer large = gpu().allocate(60 * kMebibyte);
  EXPECT_ERROR(OutOfMemoryError, gpu().allocate(8 * kMebibyte), "cuda:0", "8388608 bytes", "62914560 in use");
  EXPECT_EQ(gpu().allocate(kMebibyte).size(), kMebibyte);
}

TEST_F(Cuda, DroppedHandlesAreFreedOnceTheirWorkIsDone) {
  gpu().set_pool_cap(0);
  for (int i = 0; i < 40; ++i) {
    const Stream stream = gpu().create_stream();
    const Buffer data = gpu().allocate(256);
    Graph graph(gpu());
    graph.add(add(data, data, i));
    stream.replay(graph);
    stream.dispatch(add(data, data, i));
    stream.record();
  }
  EXPECT_GT(gpu().pool_usage().in_use, 0);
  cuda_double::run_everything();
  EXPECT_EQ(state().launches.size(), 80);
  EXPECT_EQ(gpu().pool_usage().in_use, 0);
  EXPECT_EQ(cuda_double::live_handles(), 0);
}

TEST_F(Cuda, OnlyAKernelThatWaitsForItselfStartsEarly) {
  const Library library = gpu().compile({R"(
    #include <metalloid/hopper.h>
    kernel void plain(device const int* x, device int* y) { *y = *x; }
    kernel void early(device const int* x, device int* y) {
      metalloid::hopper::wait_for_earlier_kernels();
      *y = *x;
    })"},
                                        {.dialect = Dialect::native});
  const auto launch = [&](const char* name) {
    return Launch(library.pipeline(name)).buffer(0, gpu().allocate(4)).buffer(1, gpu().allocate(4)).threads({1});
  };
  Graph graph(gpu());
  for (const char* name : {"early", "early", "plain"}) graph.add(launch(name));
  gpu().stream().replay(graph);
  graph.update(1, launch("plain"));
  gpu().stream().replay(graph);
  gpu().stream().synchronize();

  std::vector<bool> early;
  for (const auto& ran : state().launches) early.push_back(ran.starts_early);
  EXPECT_THAT(early, ElementsAre(false, true, false, false, false, false));
  // A load through the read-only cache could be moved before the wait.
  EXPECT_THAT(state().launches[1].ptx, testing::Not(HasSubstr("ld.global.nc")));
  EXPECT_THAT(state().launches[2].ptx, HasSubstr("ld.global.nc"));
}

TEST_F(Cuda, AGraphIsInstantiatedOnceAndUpdatedInPlace) {
  gpu().set_pool_cap(0);
  const auto launch = [](int amount) {
    const Buffer data = gpu().allocate(256);
    return add(data, data, amount);
  };
  Graph graph(gpu());
  graph.add(launch(1));
  graph.add(launch(0).threads({0}));
  graph.add(launch(2));
  for (const int amount : {3, 4}) {
    gpu().stream().replay(graph);
    graph.update(2, launch(amount));
    cuda_double::run_everything();
    gpu().pool_usage();
  }
  gpu().stream().replay(graph);
  EXPECT_EQ(state().graphs_instantiated, 1);
  graph.update(1, launch(5));
  graph.update(2, launch(6));
  gpu().stream().replay(graph);
  gpu().stream().synchronize();

  std::vector<int> amounts;
  for (const auto& ran : state().launches) amounts.push_back(parameter<int>(ran, 2));
  EXPECT_THAT(amounts, ElementsAre(1, 2, 1, 3, 1, 4, 1, 5, 6));
}

TEST_F(Cuda, TwoGpusWorkSideBySideAndLeaveTheCallersContext) {
  const Device second = Device::open("cuda:1");
  const Buffer there = second.allocate(256);
  EXPECT_EQ(cuda_double::current_device(), -1);
  cuda_double::set_current_device(2);
  const Buffer here = gpu().allocate(256);
  gpu().stream().dispatch(add(here, here, 1));
  second.stream().wait(gpu().stream().record());
  second.stream().dispatch(add(there, there, 1));
  second.stream().synchronize();
  EXPECT_EQ(cuda_double::current_device(), 2);

  ASSERT_EQ(state().launches.size(), 2);
  EXPECT_EQ(state().launches[1].device, 1);
  EXPECT_THAT(state().launches[0].ptx, HasSubstr(".target sm_90"));
  EXPECT_THAT(state().launches[1].ptx, HasSubstr(".target sm_80"));
}

TEST_F(Cuda, OneDevicesThingsAreRefusedOnAnother) {
  const Device second = Device::open("cuda:1");
  const Buffer here = gpu().allocate(256);
  Launch launch = add(here, here, 1);
  EXPECT_ERROR(ArgumentError, launch.buffer("in", second.allocate(256)), "'in'", "cuda:1", "cuda:0");
  EXPECT_ERROR(ArgumentError, launch.buffer("in", Device::open("cpu").allocate(256)), "'in'", "cpu");
  EXPECT_ERROR(ArgumentError, second.stream().dispatch(launch), "kernel 'add' belongs to cuda:0");
  EXPECT_ERROR(ArgumentError, Graph(second).add(launch), "kernel 'add' belongs to cuda:0");
  EXPECT_ERROR(ArgumentError, second.stream().replay(Graph(gpu())), "graph belongs to cuda:0");
  EXPECT_ERROR(ArgumentError, second.stream().fill(here, 0), "buffer belongs to cuda:0");
  EXPECT_ERROR(ArgumentError, second.stream().record().since(gpu().stream().record()), "event belongs to cuda:0");
  EXPECT_ERROR(ArgumentError, second.wrap_buffer(here.address(), 4), "is on cuda:0");
  EXPECT_ERROR(ArgumentError, second.wrap_buffer(&launch, 4), "not CUDA memory");
  EXPECT_ERROR(ArgumentError, second.wrap_stream(gpu().stream().native_handle()), "primary context of cuda:1");
}

TEST_F(Cuda, AWrappedStreamIsUsedButNeverDestroyed) {
  const Buffer data = gpu().allocate(4);
  gpu().wrap_stream(gpu().stream().native_handle()).write(data, ramp(1, 7));
  EXPECT_THAT(gpu().stream().read<int>(data), ElementsAre(7));
}

TEST_F(Cuda, WrappingLetsGoOfEarlierOwnersWithoutAWait) {
  const Buffer memory = gpu().allocate(32 * kMebibyte);
  const auto owner = std::make_shared<int>();
  for (int i = 0; i < 20; ++i) {
    gpu().stream().fill(gpu().wrap_buffer(memory.address(), memory.size(), owner).slice(0, 1), 0);
    EXPECT_GE(owner.use_count(), 2);
    cuda_double::run_everything();
  }
  EXPECT_LE(owner.use_count(), 3);
}

TEST_F(Cuda, PinnedMemoryMayBeReusedAfterAWrite) {
  const Buffer data = gpu().allocate(4);
  const std::span pinned(static_cast<int*>(cuda_double::allocate_pinned(4)), 1);
  pinned[0] = 1;
  gpu().stream().write(data, pinned);
  pinned[0] = 2;
  EXPECT_THAT(gpu().stream().read<int>(data), ElementsAre(1));
}

TEST_F(Cuda, AFaultLosesThatDeviceAlone) {
  std::vector<std::string> reported;
  const Profiler profiler([&](const ProfileRecord& record) { reported.push_back(record.device); });
  const Buffer data = gpu().allocate(4);
  const Stream stream = gpu().create_stream();
  const Launch launch = add(data, data, 1);
  state().fault_next_kernel = true;
  stream.dispatch(launch);
  EXPECT_ERROR(DeviceError, stream.synchronize(), "cuda:0 is lost", "CUDA_ERROR_ILLEGAL_ADDRESS");
  EXPECT_ERROR(DeviceError, stream.dispatch(launch), "cuda:0 is lost", "CUDA_ERROR_ILLEGAL_ADDRESS");
  EXPECT_ERROR(DeviceError, gpu().allocate(kMebibyte), "cuda:0 is lost");
  const Device second = Device::open("cuda:1");
  second.stream().fill(second.allocate(4), 0);
  profiler.flush();
  EXPECT_EQ(reported.back(), "cuda:1");
}

TEST_F(Cuda, TheDriversRefusalsAreExplainedAndCanBeRetried) {
  const Buffer data = gpu().allocate(4096);
  Launch launch = add(data, data, 1);
  state().refuse_ptx = true;
  EXPECT_ERROR(DeviceError, run(launch), "kernel 'add'", "the assembler's log");
  state().refuse_ptx = false;
  state().max_threads = 512;
  EXPECT_EQ(run(launch).block, 256);
  EXPECT_ERROR(ArgumentError, run(launch.threadgroups({1}, {1024})), "1024 threads", "limit of 512");
}

TEST_F(Cuda, TheProfilerTakesItsTimesFromEvents) {
  const Buffer data = gpu().allocate(4);
  std::vector<double> seconds;
  const Profiler profiler([&](const ProfileRecord& record) { seconds.push_back(record.duration.count()); });
  gpu().stream().fill(data, 0);
  profiler.flush();
  EXPECT_THAT(seconds, ElementsAre(testing::DoubleEq(0.001)));
}

TEST_F(Cuda, ThreadsOnTwoGpusNeverUseFreedMemory) {
  std::vector<std::jthread> threads;
  for (const char* id : {"cuda:0", "cuda:1", "cuda:0", "cuda:1"}) {
    threads.emplace_back([device = Device::open(id)] {
      device.set_pool_cap(0);
      const Buffer kept = device.allocate(256);
      Launch launch = add(kept, kept, 1);
      for (int i = 0; i < 1500; ++i) {
        (i % 5 == 0 ? device.create_stream() : device.stream()).dispatch(launch.buffer(0, device.allocate(256)));
        if (i % 100 == 0) cuda_double::run_everything();
      }
    });
  }
  threads.clear();
  cuda_double::run_everything();
  EXPECT_EQ(state().launches.size(), 6000);
}

}  // namespace
}  // namespace metalloid::test

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const testing::TestSuite& suite = *testing::UnitTest::GetInstance()->GetTestSuite(0);
  int failures = 0;
  for (int i = 0; i < suite.total_test_count(); ++i) {
    if (fork() == 0) {
      GTEST_FLAG_SET(filter, std::string("Cuda.") + suite.GetTestInfo(i)->name());
      return RUN_ALL_TESTS();
    }
    int status = 0;
    wait(&status);
    failures += status == 0 ? 0 : 1;
  }
  return failures == 0 ? 0 : 1;
}
