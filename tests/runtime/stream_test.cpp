#include "runtime/kernels.h"

#include <array>
#include <cfenv>
#include <thread>

namespace metalloid::test {
namespace {

using testing::Each;

void in_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
}

DEVICE_SUITE(Streams);

TEST_P(Streams, TransfersKeepTheirPlaceInTheOrder) {
  const Stream stream = device().create_stream();
  for (const std::size_t count : {std::size_t{1000}, std::size_t{1'000'003}}) {
    const Buffer a = device().allocate(count * 4);
    const Buffer b = device().allocate(count * 4);
    const Launch increment = add(a, a, 1);
    increment.prewarm().get();
    stream.dispatch(slow(device()));
    stream.fill(a, 9);
    std::vector<int> values = ramp(count);
    stream.write(a, values);
    values.assign(count, -1);
    stream.dispatch(increment);
    stream.copy(b, a);
    stream.fill(a.slice(4), 1);
    EXPECT_TRUE(stream.read<int>(b) == ramp(count, 1));
    values.assign(count, 0x01010101);
    values[0] = 1;
    EXPECT_TRUE(stream.read<int>(a) == values);
  }
}

TEST_P(Streams, AnEventOrdersTwoStreams) {
  const Stream producer = device().create_stream();
  const Stream consumer = device().create_stream();
  const Buffer data = upload(ramp(64));
  const Buffer result = device().allocate(data.size());
  const Launch produce = add(data, data, 10);
  const Launch consume = add(result, data, 1);
  produce.prewarm().get();
  consume.prewarm().get();
  device().stream().synchronize();

  const Event start = producer.record();
  producer.dispatch(slow(device()));
  producer.dispatch(produce);
  const Event produced = producer.record();
  consumer.wait(produced);
  consumer.dispatch(consume);
  EXPECT_EQ(consumer.read<int>(result), ramp(64, 11));
  EXPECT_TRUE(produced.done());
  EXPECT_GT(produced.since(start).count(), 0);
}

TEST_P(Streams, ACpuStreamCanWaitForAnyDevice) {
  device().stream().dispatch(slow(device()));
  const Event event = device().stream().record();
  const Stream cpu = Device::open("cpu").create_stream();
  cpu.wait(event);
  cpu.synchronize();
  EXPECT_TRUE(event.done());
}

TEST_P(Streams, EverythingMayBeDroppedWithWorkQueued) {
  const Buffer out = device().allocate(400);
  const Event done = [&] {
    const Stream stream = device().create_stream();
    const Buffer in = device().allocate(400);
    Graph graph(device());
    graph.add(add(in, in, 1));
    graph.add(add(out, in, 10));
    stream.write(in, ramp(100));
    stream.dispatch(slow(device()));
    stream.replay(graph);
    return stream.record();
  }();
  std::vector<Buffer> scribbled;
  scribbled.reserve(8);
  for (int i = 0; i < 8; ++i) scribbled.push_back(upload(std::vector(100, -1)));
  done.wait();
  EXPECT_EQ(download<int>(out), ramp(100, 11));
}

TEST_P(Streams, AGraphReplaysInOrderAndUpdatesOnlyLaterReplays) {
  const Stream stream = device().stream();
  const Buffer a = upload(ramp(300));
  const Buffer b = device().allocate(a.size());
  Graph graph(device());
  stream.replay(graph);
  Launch first = add(b, a, 1);
  EXPECT_EQ(graph.add(first), 0);
  EXPECT_EQ(graph.add(add(a, b, 10)), 1);
  first.value("amount", 1000);

  stream.dispatch(slow(device()));
  stream.replay(graph);
  stream.replay(graph);
  graph.update(0, first);
  stream.replay(graph);
  EXPECT_EQ(download<int>(a), ramp(300, 11 + 11 + 1010));

  graph.update(1, add(a, b, 0).threads({0}));
  stream.replay(graph);
  EXPECT_EQ(download<int>(a), ramp(300, 1032));
  graph.update(1, add(a, b, 0).threads({300}, Size3{50}));
  graph.add(add(a, a, 5));
  stream.replay(graph);
  graph.update(2, add(a, a, 7).threads({300}, Size3{64}));
  stream.replay(graph);
  EXPECT_EQ(download<int>(a), ramp(300, 1032 + 1005 + 1007));
  EXPECT_EQ(graph.size(), 3);
}

// The CPU's threads stay with a long graph from launch to launch, and leave it during one that gives them no work.
TEST_P(Streams, EachLaunchOfALongGraphSeesAllOfTheOneBefore) {
  constexpr int kLaunches = 600;
  constexpr std::uint32_t kCount = 4000;
  const char* const source = R"(
    kernel void mirror(device int* to, const device int* from, uint i [[thread_position_in_grid]],
                       uint count [[threads_per_grid]]) {
      to[i] = from[count - 1 - i] + 1;
    })";
  const Pipeline mirror = device().compile({source}).pipeline("mirror");
  in_threads(2, [&](int /*thread*/) {
    const Stream stream = device().create_stream();
    Buffer from = device().allocate(kCount * sizeof(int));
    Buffer to = device().allocate(from.size());
    stream.write(from, ramp(kCount));
    Graph graph(device());
    for (int i = 0; i < kLaunches; ++i, std::swap(to, from)) {
      graph.add(Launch(mirror).buffer(0, to).buffer(1, from).threads({kCount}, Size3{i % 3 == 0 ? 1000U : 40U}));
      if (i == 100) graph.add(slow(device()));
    }
    for (int replay = 0; replay < 3; ++replay) stream.replay(graph);
    EXPECT_TRUE(stream.read<int>(from) == ramp(kCount, 3 * kLaunches));
  });
}

TEST_P(Streams, ThreadsMayShareAStreamALaunchAndAGraph) {
  const Buffer data = upload(ramp(2000));
  const Launch launch = add(data, data, 1);
  Graph graph(device());
  graph.add(launch);
  const Launch fresh = launch;  // NOLINT(performance-unnecessary-copy-initialization): not yet prepared
  in_threads(6, [&](int thread) {
    for (int i = 0; i < 1000; ++i) {
      device().stream().dispatch(fresh);
      device().stream().replay(graph);
      if (i % 100 == thread) graph.update(0, fresh);
      if (i % 300 == thread) device().stream().synchronize();
    }
  });
  EXPECT_EQ(download<int>(data), ramp(2000, 12000));
}

TEST_P(Streams, ThreadsMayShareAnEagerStream) {
  const Stream stream = device().create_eager_stream();
  const Buffer data = device().allocate(256);
  stream.write(data, ramp(64));
  const Launch launch = add(data, data, 1);
  in_threads(6, [&](int thread) {
    for (int i = 0; i < 2000; ++i) {
      stream.dispatch(launch);
      if (i % 7 == thread) stream.synchronize();
    }
  });
  EXPECT_EQ(stream.read<int>(data), ramp(64, 12000));
}

TEST_P(Streams, ThreadsChurnStreamsAndMemoryWithoutMixingThem) {
  const Pipeline pipeline = device().compile({kKernels}).pipeline("add");
  in_threads(6, [&](int thread) {
    for (std::uint32_t round = 0; round < 100; ++round) {
      const std::uint32_t count = 1 + ((round * 977) % 20000);
      Stream stream = device().create_stream();
      Buffer data = device().allocate(count * 4);
      stream.write(data, ramp(count));
      for (int step = 0; step < 5; ++step) {
        const Stream next_stream = device().create_stream();
        const Buffer next = device().allocate(data.size());
        next_stream.wait(stream.record());
        next_stream.dispatch(Launch(pipeline).buffer(0, next).buffer(1, data).value(2, thread).threads({count}));
        stream = next_stream;
        data = next;
      }
      ASSERT_TRUE(stream.read<int>(data) == ramp(count, 5 * thread));
    }
  });
}

TEST(CpuStreams, CallsReturnBeforeTheWorkIsDone) {
  const Device cpu = Device::open("cpu");
  const Stream stream = cpu.create_stream();
  const Stream follower = cpu.create_stream();
  std::vector values(64, 0);
  const Buffer data = cpu.wrap_buffer(values.data(), 256);
  Gate gate(stream);
  stream.write(data, std::vector(64, 1));
  const Event written = stream.record();
  follower.wait(written);
  follower.dispatch(add(data, data, 1));
  EXPECT_FALSE(written.done());
  EXPECT_THAT(values, Each(0));
  gate.open();
  follower.synchronize();
  EXPECT_THAT(values, Each(2));
}

TEST(CpuStreams, AnIdleEagerStreamMakesSmallTransfersAtOnce) {
  const Device cpu = Device::open("cpu");
  const Stream stream = cpu.create_eager_stream();
  std::vector values(64, 0);
  const Buffer data = cpu.wrap_buffer(values.data(), 256);
  for (std::uint8_t byte = 1; byte < 100; ++byte) {
    stream.fill(data.slice(0, 128), byte);
    stream.copy(data.slice(128), data.slice(0, 128));
    ASSERT_EQ(values.back(), byte * 0x01010101);
  }
}

TEST(CpuStreams, ABusyEagerStreamKeepsItsOrder) {
  const Device cpu = Device::open("cpu");
  const Stream stream = cpu.create_eager_stream();
  const Stream other = cpu.create_stream();
  std::vector values(64, 0);
  const Buffer data = cpu.wrap_buffer(values.data(), 256);
  for (int i = 0; i < 10; ++i, stream.synchronize()) stream.dispatch(add(data, data, 0));
  Gate gate(other);
  stream.wait(other.record());
  stream.fill(data, 1);
  stream.dispatch(add(data, data, 1));
  EXPECT_THAT(values, Each(0));
  gate.open();
  stream.synchronize();
  EXPECT_THAT(values, Each(0x01010102));
}

TEST(CpuStreams, AnEagerLaunchIgnoresAndKeepsItsCallersRounding) {
  const Device cpu = Device::open("cpu");
  const Stream stream = cpu.create_eager_stream();
  std::array values = {1.0F, 0x1p-30F, 0.0F};
  Launch launch(cpu.compile({"kernel void k(device float* x) { x[2] = x[0] + x[1]; }"}).pipeline("k"));
  launch.buffer(0, cpu.wrap_buffer(values.data(), sizeof values)).threads({1});
  std::fesetround(FE_UPWARD);
  for (int i = 0; i < 100; ++i) {
    stream.dispatch(launch);
    stream.synchronize();
    EXPECT_EQ(values[2], 1.0F);
  }
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

// The last launch was brief, so this one starts on one thread: a worker, or the caller.
TEST(CpuStreams, ALaunchThatTurnsOutLongIsFinished) {
  const Device cpu = Device::open("cpu");
  const Library library = cpu.compile({R"(
    kernel void k(device uint* out, constant uint& turns, uint i [[thread_position_in_grid]]) {
      uint x = i;
      for (uint t = 0; t < turns; ++t) x = x * x + t;
      out[i] += 1 + (x == 12345);
    })"});
  std::vector counts(256, 0U);
  Launch launch(library.pipeline("k"));
  launch.buffer(0, cpu.wrap_buffer(counts.data(), 1024)).threadgroups({8}, {32});
  for (int round = 0; round < 100; ++round) cpu.stream().dispatch(launch.value(1, round % 10 == 9 ? 20000U : 0U));
  cpu.stream().synchronize();
  EXPECT_THAT(counts, Each(100));

  const Stream eager = cpu.create_eager_stream();
  for (int round = 0; round < 100; ++round, eager.synchronize()) {
    eager.dispatch(launch.value(1, round % 10 == 9 ? 20000U : 0U));
  }
  EXPECT_THAT(counts, Each(200));
}

// Single-pass scans wait for earlier groups in this way.
TEST(CpuStreams, AGroupMayWaitForTheOneBeforeIt) {
  const Device cpu = Device::open("cpu");
  const Library library = cpu.compile({R"(
    #include <metal_stdlib>
    kernel void k(device metal::atomic_uint* turn, uint group [[threadgroup_position_in_grid]]) {
      while (atomic_load_explicit(turn, metal::memory_order_relaxed) != group) {}
      atomic_store_explicit(turn, group + 1, metal::memory_order_relaxed);
    })"});
  std::uint32_t turn = 0;
  cpu.stream().dispatch(Launch(library.pipeline("k")).buffer(0, cpu.wrap_buffer(&turn, 4)).threadgroups({500}, {1}));
  cpu.stream().synchronize();
  EXPECT_EQ(turn, 500);
}

}  // namespace
}  // namespace metalloid::test
