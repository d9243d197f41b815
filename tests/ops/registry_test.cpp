// What only C++ can do with the registry. tests/python/ops has the rest.
#include "support/device_test.h"
#include "support/errors.h"

#include <metalloid/op_definition.hpp>

namespace metalloid::test {
namespace {

using testing::ElementsAre;

DEVICE_SUITE(Registry);

/// Its two steps pass through scratch memory.
const Op& plus_one() {
  static const Op op = register_op(
      {.name = "test_plus_one",
       .inputs = {{"x"}},
       .attributes = {},
       .infer = [](const OpProblem& problem) { return std::vector<Layout>{{problem.input(0).shape, DType::int32}}; },
       .variants = {{"plain", [](Planner& planner) {
                       const Operand x = planner.contiguous(planner.input(0), DType::int32);
                       planner.launch({.source = {"kernel void plus_one(const device int* x, device int* y, "
                                                  "uint i [[thread_position_in_grid]]) { y[i] = x[i] + 1; }"},
                                       .kernel = "plus_one",
                                       .arguments = {x, planner.output(0)},
                                       .groups = {static_cast<std::uint32_t>(x.size())},
                                       .threadgroup = {1}});
                     }}}});
  return op;
}

TEST_P(Registry, APlanRunsOnTheCallersBuffersAndStream) {
  const OpPlan plan = plus_one().plan(device(), {Layout{{3}, DType::int16, {-2}}});
  const Stream stream = device().create_stream();
  const Buffer x = device().allocate(12);
  const Buffer y = device().allocate(20);
  stream.write(x, std::vector<std::int16_t>{0, 10, 0, 20, 0, 30});
  stream.fill(y, 0);
  plan.encode(stream, {x.slice(2)}, {y.slice(4)});
  EXPECT_THAT(stream.read<int>(y), ElementsAre(0, 31, 21, 11, 0));
}

TEST_P(Registry, AGraphKeepsAPlansScratchMemory) {
  const Buffer x = upload<std::int16_t>({1, 2});
  const Buffer y = device().allocate(8);
  Graph graph(device());
  plus_one().plan(device(), {Layout{{2}, DType::int16}}).encode(graph, {x}, {y});
  const Buffer bystander = upload<int>({-1, -1});
  device().stream().write(x, std::vector<std::int16_t>{5, 6});
  device().stream().replay(graph);
  EXPECT_THAT(download<int>(y), ElementsAre(6, 7));
  EXPECT_THAT(download<int>(bystander), ElementsAre(-1, -1));
}

TEST_P(Registry, ABadBufferIsRefused) {
  const OpPlan plan = plus_one().plan(device(), {Layout{{4}, DType::int32}});
  const Buffer buffer = device().allocate(32);
  const Stream stream = device().stream();
  EXPECT_ERROR(ArgumentError, plan.encode(stream, {}, {buffer}), "test_plus_one: expected 1 input buffers, but got 0");
  EXPECT_ERROR(ArgumentError, plan.encode(stream, {buffer}, {buffer.slice(20)}), "16 bytes for output 0, but got 12");
  EXPECT_ERROR(ArgumentError, plan.encode(stream, {buffer.slice(2)}, {buffer}), "input 0 to be aligned for int32");
}

TEST_P(Registry, ABadIndexInAGraphIsThrownOnceByTheStreamThatReplayedIt) {
  const Buffer table = upload<float>({1, 2, 3});
  const Buffer index = upload<std::int64_t>({7});
  const Buffer picked = device().allocate(4);
  device().stream().synchronize();
  Graph graph(device());
  Op::find("gather")
      .plan(device(), {Layout{{3}}, Layout{{1}, DType::int64}}, {{"dim", 0}})
      .encode(graph, {table, index}, {picked});

  const Stream stream = device().create_stream();
  stream.replay(graph);
  device().stream().synchronize();
  EXPECT_ERROR(IndexError, stream.synchronize(), "gather: ", "3 elements", "got 7");
  stream.write(index, std::vector<std::int64_t>{2});
  stream.replay(graph);
  EXPECT_THAT(stream.read<float>(picked), ElementsAre(3));
}

TEST(Variants, ABuiltInVariantCannotBeReplaced) {
  const std::string name = Op::find("relu").variants().back();
  EXPECT_ERROR(ArgumentError, register_variant("relu", {name, [](Planner&) {}}), "relu: ", "is built in");
}

}  // namespace
}  // namespace metalloid::test
