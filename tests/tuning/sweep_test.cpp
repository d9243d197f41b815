#include "support/temporary_folder.h"

#include <metalloid/op_definition.hpp>
#include <metalloid/tune.hpp>

#include <gmock/gmock.h>

#include <cstdlib>

namespace metalloid::test {
namespace {

using testing::HasSubstr;

class Sweeps : public testing::Test {
 protected:
  void SetUp() override { setenv("METALLOID_TUNING_DB", (folder.path() / "tuning.json").c_str(), 1); }
  void TearDown() override { setenv("METALLOID_TUNING_DB", "off", 1); }

  SweepReport run(const std::string& manifest) const {
    return Sweep({.manifest = folder.write("mine.json", manifest), .device = "cpu", .iterations = 2}).run().value();
  }

  TemporaryFolder folder;
  Device cpu = Device::open("cpu");
};

TEST_F(Sweeps, StoreTheWinnerOfAKernel) {
  const SweepReport report = run(R"({
    "version": 1, "kernel": "k", "search": {"SIGN": [1, -1]}, "defines": ["SIGN"], "grid": "n", "shapes": [{"n": 40}],
    "code": "kernel void k(device float* x, device float* y, uint i [[thread_position_in_grid]]) { y[i] = SIGN * x[i]; }",
    "inputs": {"x": "float[n]"}, "outputs": {"y": "float[n]"}, "reference": {"op": "neg"}})");
  EXPECT_THAT(report.table, HasSubstr("k SIGN=1   wrong"));
  const TunedKernel winner = find_tuned(cpu, "mine", {{"n", 40}}).value();
  EXPECT_EQ(winner.variant, "k SIGN=-1");
  EXPECT_EQ(winner.parameters, (TuneValues{{"SIGN", -1}}));
  EXPECT_FALSE(find_tuned(cpu, "mine", {{"n", 41}}));
}

TEST_F(Sweeps, ReplaceAWrongVariantThatAnOpsRulePrefers) {
  const Op op = register_op({
      .name = "swept_copy",
      .inputs = {{"input"}},
      .attributes = {},
      .infer = [](const OpProblem& problem) { return std::vector{problem.input(0)}; },
      .variants = {{"zeros", [](Planner& planner) { planner.fill(planner.output(0), 0); }},
                   {"copy", [](Planner& planner) { planner.copy(planner.output(0), planner.input(0)); }}},
  });
  const std::vector<OpInputLayout> inputs = {Layout{{40}}};
  EXPECT_EQ(op.plan(cpu, inputs).variant(), "zeros");
  run(R"({"version": 1, "op": "swept_copy", "inputs": {"x": "float[n]"}, "shapes": [{"n": 40}]})");
  EXPECT_EQ(op.plan(cpu, inputs).variant(), "copy");
}

}  // namespace
}  // namespace metalloid::test
