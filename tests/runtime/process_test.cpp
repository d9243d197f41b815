// Tests that need processes of their own: see probe.cpp, cuda_double/ and tritonserver/double/.
#include "cli/process.h"
#include "support/device_test.h"
#include "support/temporary_folder.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <future>
#include <thread>

namespace metalloid::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

struct Outcome {
  int status = 0;
  std::string output;
};

fs::path build_folder() { return cli::executable_path().parent_path(); }

std::string in_quotes(const fs::path& path) { return "'" + path.string() + "'"; }

/// Runs a program of the build folder under `env`. If it has tests, it runs them all, not this process's share.
Outcome run(const std::string& environment, const std::string& program, const std::string& arguments) {
  const std::string command = "env -u GTEST_TOTAL_SHARDS -u GTEST_SHARD_INDEX " + environment + " " +
                              in_quotes(build_folder() / program) + " " + arguments + " 2>&1";
  FILE* pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor): the words are the test's own
  Outcome outcome;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) outcome.output += static_cast<char>(c);
  outcome.status = pclose(pipe);
  return outcome;
}

Outcome probe(const std::string& environment, const std::string& arguments) {
  return run(environment, "metalloid_runtime_probe", arguments);
}

DEVICE_SUITE(Processes);

TEST_P(Processes, ShareOneCache) {
  for (const std::string limit : {"", "1"}) {
    const TemporaryFolder cache;
    // Nearly full, so that with a limit the processes also evict under one another.
    for (int i = 100; i < 350; ++i) cache.write("v1/" + std::string(29, '0') + std::to_string(i), "old");
    const std::string environment = "METALLOID_CACHE_DIR=" + in_quotes(cache.path()) + " METALLOID_CACHE_MIB=" + limit;
    std::vector<std::future<Outcome>> processes(4);
    for (auto& process : processes) process = std::async(std::launch::async, probe, environment, GetParam() + " run 5");
    for (auto& process : processes) {
      const Outcome outcome = process.get();
      EXPECT_EQ(outcome.status, 0) << outcome.output;
    }
    EXPECT_EQ(probe(environment, GetParam() + " run 5").output, "compiled 0\n");
    const auto files = std::distance(fs::directory_iterator(cache.path() / "v1"), {});
    EXPECT_EQ(files > 257, limit.empty()) << files;
  }
}

TEST_P(Processes, MayExitWithWorkUnderWay) {
  for (int round = 0; round < 3; ++round) {
    const Outcome outcome = probe("METALLOID_CACHE_MIB=0", GetParam() + " abandon");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.output, "");
  }
}

TEST(Environment, NamesTheCacheFolder) {
  const std::string unset = "METALLOID_CACHE_DIR= HOME=/home/user ";
  EXPECT_THAT(probe(unset + "XDG_CACHE_HOME=/xdg", "cpu info").output, HasSubstr("cache /xdg/metalloid\n"));
  EXPECT_THAT(probe(unset + "XDG_CACHE_HOME=", "cpu info").output, HasSubstr("cache /home/user/.cache/metalloid\n"));
  EXPECT_THAT(probe("METALLOID_CACHE_MIB=1G", "cpu info").output, HasSubstr("METALLOID_CACHE_MIB is '1G'"));
}

TEST(Environment, SetsTheCpusThreads) {
  EXPECT_THAT(probe("METALLOID_CPU_THREADS=5", "cpu info").output, HasSubstr("units 5\n"));
  EXPECT_EQ(probe("METALLOID_CPU_THREADS=1", "cpu run 1").status, 0);
  EXPECT_THAT(probe("METALLOID_CPU_THREADS=0", "cpu info").output, HasSubstr("METALLOID_CPU_THREADS is '0'"));
}

TEST(Environment, PutsAProgramUnderTheChecker) {
  EXPECT_EQ(probe("METALLOID_CHECK=0", "cpu overrun").output, "");
  EXPECT_EQ(probe("METALLOID_CHECK=strict", "cpu run 1").status, 0);
  const Outcome outcome = probe("METALLOID_CHECK=1", "cpu overrun");
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.output, HasSubstr("error: out of bounds in kernel 'k'"));
  EXPECT_THAT(probe("METALLOID_CHECK=yes", "cpu info").output, HasSubstr("METALLOID_CHECK is 'yes'"));
}

// The checker has arithmetic of its own. These suites are those whose kernels are all free of faults.
TEST(SlowEnvironment, TheLanguageAndTheLibraryAreRightUnderTheChecker) {
  const Outcome outcome = run("METALLOID_CHECK=1", "metalloid_tests",
                              "--gtest_filter='On/AddressSpaces.*:On/Arithmetic.*:On/Atomics.*:On/Barriers.*:"
                              "On/FunctionConstants.*:On/Geometry.*:On/Integers.*:On/Logging.*:On/Math.*:On/Matrices.*:"
                              "On/Packing.*:On/Positions.*:On/Scalars.*:On/SimdMatrices.*:On/Vectors.*'");
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output, HasSubstr("[       OK ]"));
}

TEST(Environment, ManyCpuThreadsKeepStreamsInOrder) {
  const Outcome outcome = run("METALLOID_CPU_THREADS=9", "metalloid_tests", "--gtest_filter='On/Streams.*/cpu'");
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output, HasSubstr("[       OK ]"));
}

TEST(CompilerThreads, AForkedChildStartsItsOwn) {
  const Outcome outcome = probe("", "cpu fork");
  EXPECT_EQ(outcome.status, 0) << outcome.output;
}

TEST(CompilerThreads, OneServesCallersThatComeOneAfterAnother) {
  if (!fs::exists("/proc/self/task")) GTEST_SKIP() << "it needs Linux's list of threads";
  const auto count_threads = [] {
    return std::ranges::count_if(fs::directory_iterator("/proc/self/task"), [](const fs::path& task) {
      std::string name;
      std::ifstream(task / "comm") >> name;
      return name == "metalloid-llvm";
    });
  };
  const auto compile = [] { LibraryBuilder().add({"kernel void k() {}"}); };
  compile();
  const auto before = count_threads();
  for (int i = 0; i < 5; ++i) std::thread(compile).join();
  EXPECT_GT(before, 0);
  EXPECT_EQ(count_threads(), before);
}

void expect_to_pass_with_the_drivers_double(const std::string& program) {
  const std::string environment =
      "LD_LIBRARY_PATH=" + in_quotes(build_folder() / "cuda_double") + ":\"$LD_LIBRARY_PATH\"";
  const Outcome outcome = run(environment, program, "");
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output, HasSubstr("[       OK ]"));
}

TEST(CudaBackend, PassesItsCasesAgainstADoubleOfTheDriver) {
#ifdef __APPLE__
  GTEST_SKIP() << "NVIDIA has no driver for macOS";
#endif
  expect_to_pass_with_the_drivers_double("metalloid_cuda_double_tests");
}

TEST(TritonBackend, ServesFromSeveralGpusOfADoubleOfTheDriver) {
  if (!fs::exists(build_folder() / "libtriton_metalloid.so")) GTEST_SKIP() << "the Triton backend is not built";
  expect_to_pass_with_the_drivers_double("metalloid_triton_double_tests");
}

}  // namespace
}  // namespace metalloid::test
