#include "cli/commands.h"
#include "cli/errors.h"
#include "cli/findings.h"
#include "cli/run_setup.h"
#include "harness/text.h"

#include <metalloid/check.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <chrono>
#include <utility>

namespace metalloid::cli {
namespace {

/// The deadline of `--timeout 0`.
constexpr std::chrono::duration<double> kNever(1e9);

using Outputs = std::vector<std::pair<Binding*, Buffer>>;

CheckOptions check_options(const CheckFlags& flags) {
  std::vector<std::string> outputs;
  outputs.reserve(flags.out.size());
  for (const std::string& text : flags.out) outputs.emplace_back(split_assignment("--out", text).name);
  const std::chrono::duration<double> timeout(flags.timeout);
  return {.strict = flags.strict,
          .deadline = flags.timeout > 0 ? std::min(timeout, kNever) : kNever,
          .outputs = std::move(outputs)};
}

/// Every buffer has its exact size, and none goes by value, which would pad it.
Outputs bind_buffers(RunSetup& setup) {
  const Device device = setup.pipeline().device();
  Outputs outputs;
  for (Binding& binding : setup.buffers()) {
    const Buffer buffer = device.allocate(binding.contents.size);
    if (binding.contents.bytes.empty()) device.stream().fill(buffer, 0);
    device.stream().write(buffer, std::exchange(binding.contents.bytes, {}));
    for (const ArgumentInfo* argument : binding.arguments) setup.launch().buffer(argument->index, buffer);
    if (binding.output) outputs.emplace_back(&binding, buffer);
  }
  return outputs;
}

int check_and_report(const Worker& worker, const CheckFlags& flags) {
  if (!flags.device.empty() && flags.device != "cpu") {
    fmt::print(stderr, "metalloid: note: the checker runs on the CPU, so --device {} is ignored\n", flags.device);
  }
  const Checker checker(check_options(flags));
  RunSetup setup(worker, flags, [&] { return checker.device(); });
  const Pipeline& pipeline = setup.pipeline();
  const std::string& kernel = pipeline.info().name;
  const Stream stream = checker.device().stream();
  const Outputs outputs = bind_buffers(setup);

  worker.step(fmt::format("compiling kernel '{}'", kernel), flags.timeout);
  setup.launch().prewarm().get();
  stream.synchronize();

  // The checker keeps the deadline itself, and so can say where the kernel was.
  worker.step(fmt::format("checking kernel '{}'", kernel));
  Findings findings;
  const auto start = std::chrono::steady_clock::now();
  try {
    stream.dispatch(setup.launch());
    stream.synchronize();
  } catch (const AssertionError& error) {
    findings.assertion = error;
  }
  const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
  const std::optional<Timing> timing = flags.time ? std::optional(Timing{elapsed.count(), 1}) : std::nullopt;
  findings.reports = checker.findings();

  // What a faulty kernel has computed must not replace a file.
  const bool passed = findings.errors() == 0;
  for (const auto& [binding, buffer] : outputs) {
    if (passed) binding->contents.bytes = stream.read<std::byte>(buffer);
  }
  Results results = setup.finish();
  Json report = passed ? std::move(results).write(pipeline, timing) : empty_report(pipeline, timing);
  if (flags.json) report.update(findings.to_json());
  print_report(report, flags.json);
  if (!flags.json) {
    std::ignore = std::fflush(stdout);
    fmt::print(stderr, "{}", findings.to_text(kernel));
  }
  return passed ? 0 : kFailure;
}

}  // namespace

int check_command(const CheckFlags& flags) {
  // The checker makes `assert` live by itself, in a library file too.
  CheckFlags checked = flags;
  checked.debug = false;
  return run_in_worker([&](const Worker& worker) { return check_and_report(worker, checked); });
}

}  // namespace metalloid::cli
