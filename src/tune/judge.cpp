#include "tune/judge.h"

#include "harness/refuse.h"
#include "harness/text.h"
#include "harness/timing.h"

#include <metalloid/tensor_files.hpp>

#include <algorithm>

namespace metalloid::tune {
namespace {

/// NaN in every real type.
constexpr std::uint8_t kPoison = 0xff;
/// An integer may rightly be any one pattern, but not two.
constexpr std::uint8_t kSecondPoison = 0;
/// So that a small overrun of an output is described, where a guard page would end the process.
constexpr std::size_t kOutputSlack = std::size_t{64} << 10;

}  // namespace

GuardedArrays::GuardedArrays(const std::vector<Array>& arrays, const Inputs& inputs, const Device& device)
    : arrays_(&arrays), inputs_(&inputs), stream_(device.stream()), names_(arrays.size()), memory_(device, "") {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    names_[i].name = arrays[i].name;
    TypeInfo& type = names_[i].type;
    type.dtype = arrays[i].layout.dtype;
    type.name = to_string(type.dtype);
    type.size = size_of(type.dtype);
    buffers_.push_back(memory_.allocate(names_[i], arrays[i].bytes(), arrays[i].is_output ? kOutputSlack : 0));
  }
}

void GuardedArrays::prepare(std::size_t array, std::uint8_t poison) {
  if (const auto input = inputs_->find(array); input != inputs_->end()) {
    stream_.copy(buffers_[array], input->second.buffer().slice(0, buffers_[array].size()));
  } else {
    stream_.fill(buffers_[array], poison);
  }
}

double GuardedArrays::run(const Runner& runner, std::uint8_t poison) {
  memory_.set_kernel(runner.name());
  for (std::size_t i = 0; i < buffers_.size(); ++i) prepare(i, poison);
  const double seconds = device_seconds(stream_, [] {}, [&] { runner.encode(stream_, buffers_); });
  stream_.synchronize();
  return seconds;
}

void GuardedArrays::run_again(const Runner& runner, std::uint8_t poison) {
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if ((*arrays_)[i].is_output) prepare(i, poison);
  }
  runner.encode(stream_, buffers_);
  stream_.synchronize();
}

std::string GuardedArrays::overrun() const {
  try {
    memory_.check_margins();
    return "";
  } catch (const DeviceError&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
}

Tensor GuardedArrays::tensor(std::size_t array) const {
  return Tensor::from_buffer(buffers_[array], (*arrays_)[array].layout, 0, stream_);
}

Judge::Judge(const Problem& problem, Pipelines& pipelines) : problem_(&problem), pipelines_(&pipelines) {
  for (std::size_t i = 0; i < problem.arrays.size(); ++i) {
    if (problem.arrays[i].is_input) inputs_.emplace(i, make_input(problem.arrays[i], pipelines.device()));
    if (problem.arrays[i].is_output) outputs_.push_back(i);
  }
  guarded_ = std::make_unique<GuardedArrays>(problem.arrays, inputs_, pipelines.device());
}

std::vector<Tensor> Judge::run_ops(DType precision) const {
  const Device& device = pipelines_->device();
  std::map<std::string, Tensor> known;
  for (const auto& [index, input] : inputs_) {
    const bool widens = is_real(input.dtype()) && size_of(input.dtype()) < size_of(precision);
    known.emplace(problem_->arrays[index].name, widens ? input.astype(precision) : input);
  }
  std::vector<Tensor> outputs;
  for (const OpCall& call : problem_->reference.ops) {
    std::vector<OpInput> arguments(call.arguments.size());
    std::vector<OpInputLayout> layouts(arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const auto& [name, transposed, number] = call.arguments[i];
      if (number) {
        arguments[i] = *number;
        layouts[i] = *number;
      } else if (!name.empty()) {
        const Tensor tensor = transposed ? known.at(name).transpose(-1, -2) : known.at(name);
        arguments[i] = tensor;
        layouts[i] = tensor.layout();
      }
    }
    const Op op = Op::find(call.op);
    OpOptions options = {.stream = device};
    if (problem_->reference.plainest) {
      for (const std::string& variant : op.variants(device, layouts, call.attributes)) options.variant = variant;
    }
    outputs = op(arguments, call.attributes, options);
    known.insert_or_assign(call.result, outputs.at(0));
  }
  return outputs;
}

std::vector<Tensor> Judge::run_kernel() const {
  const std::vector<Array>& arrays = problem_->reference.kernel_arrays;
  Inputs inputs;
  for (const auto& [index, input] : inputs_) {
    inputs.emplace(std::ranges::find(arrays, problem_->arrays[index].name, &Array::name) - arrays.begin(), input);
  }
  GuardedArrays guarded(arrays, inputs, pipelines_->device());
  guarded.run(Runner(*problem_->reference.kernel, arrays, *pipelines_), kPoison);
  if (const std::string overrun = guarded.overrun(); !overrun.empty()) fail("{}", overrun);
  std::vector<Tensor> outputs;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (!arrays[i].is_output) continue;
    outputs.push_back(guarded.tensor(i));
    HostArray found;
    found.read(outputs.back());
    // Only a real element that is still poison differs from itself.
    const std::string fault = compare(arrays[i].name, found, Expected(found), {}, kPoison).fault;
    if (!fault.empty()) fail("{}", fault);
  }
  return outputs;
}

std::string Judge::find_answer() {
  const Reference& reference = problem_->reference;
  std::vector<Tensor> answers;
  std::string method;
  if (reference.kernel) {
    answers = run_kernel();
    method = "the kernel " + reference.kernel->kernel;
  }
  for (const std::filesystem::path& file : reference.files) {
    answers.push_back(load_npy(file, pipelines_->device()));
    method = "the file " + file.filename().string();
  }
  if (!reference.ops.empty()) {
    const auto is_wide = [](const Array& array) {
      return is_real(array.layout.dtype) && size_of(array.layout.dtype) >= 4;
    };
    try {
      if (std::ranges::any_of(problem_->arrays, is_wide)) answers = run_ops(DType::float64);
    } catch (const ArgumentError&) {  // NOLINT(bugprone-empty-catch): not every op has float64
    }
    method = reference.ops.back().op + (answers.empty() ? " in float32" : " in float64");
    if (answers.empty()) answers = run_ops(DType::float32);
  }
  // An op may give more than a kernel does, such as the indices of maxima.
  if (answers.size() < outputs_.size())
    refuse("it gives {}, and not {}", count_of(answers.size(), "output"), outputs_.size());
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Array& output = problem_->arrays[outputs_[i]];
    HostArray answer;
    answer.read(answers[i]);
    if (answer.size() != output.size()) {
      refuse("it gives {} for {}, which has {}", count_of(answer.size(), "element"), output.name, output.size());
    }
    if (answer.dtype == DType::complex64 || output.layout.dtype == DType::complex64)
      refuse("complex outputs cannot be compared");
    expected_.emplace_back(std::move(answer));
  }
  return method;
}

void Judge::examine(std::uint8_t poison, Verdict& verdict) {
  Comparison& all = verdict.comparison;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    found_.read(guarded_->tensor(outputs_[i]));
    const Comparison one =
        compare(problem_->arrays[outputs_[i]].name, found_, expected_[i], problem_->tolerance, poison);
    all = {std::max(all.absolute_error, one.absolute_error), std::max(all.relative_error, one.relative_error),
           all.fault.empty() ? one.fault : all.fault};
  }
  const std::string overrun = guarded_->overrun();
  margins_are_sound_ = overrun.empty();
  if (margins_are_sound_) return;
  all.fault = overrun;
  verdict.is_harmful = true;
}

Verdict Judge::judge(const Runner& runner) {
  const std::vector<Array>& arrays = problem_->arrays;
  const bool has_integers =
      std::ranges::any_of(outputs_, [&](std::size_t i) { return !is_real(arrays[i].layout.dtype); });
  Verdict verdict;
  std::string& fault = verdict.comparison.fault;
  for (const std::uint8_t poison : {kPoison, kSecondPoison}) {
    // What one candidate did to the margins must not count against the next, even if it ended in an exception.
    if (!std::exchange(margins_are_sound_, false))
      guarded_ = std::make_unique<GuardedArrays>(arrays, inputs_, pipelines_->device());
    verdict.seconds = guarded_->run(runner, poison);
    examine(poison, verdict);
    if (!fault.empty() || !has_integers) break;
  }
  if (runner.writable_input().empty()) return verdict;
  // Timed runs share their inputs. One that leaves a counter set could skip its work in them, and win.
  if (fault.empty()) {
    margins_are_sound_ = false;
    guarded_->run_again(runner, kPoison);
    examine(kPoison, verdict);
    if (!fault.empty())
      fault = fmt::format("it changes an input, such as {}, so that a second run is wrong: {}", runner.writable_input(),
                          fault);
  }
  verdict.is_harmful = !fault.empty();
  return verdict;
}

std::vector<Finding> Judge::check(const Call& call, const Checker& checker, Pipelines& pipelines) const {
  const Stream stream = checker.device().stream();
  const Runner runner(call, problem_->arrays, pipelines);
  Buffers buffers;
  for (const Array& array : problem_->arrays) buffers.push_back(checker.device().allocate(array.bytes()));
  for (const auto& [index, input] : inputs_) {
    HostArray contents;
    contents.read(input);
    stream.write(buffers[index], contents.bytes);
  }
  checker.take_findings();
  runner.encode(stream, buffers);
  stream.synchronize();
  return checker.take_findings();
}

}  // namespace metalloid::tune
