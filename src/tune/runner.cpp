#include "tune/runner.h"

#include "harness/refuse.h"
#include "ops/key.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace metalloid::tune {
namespace {

constexpr std::string_view kInstanceName = "tuned_instance";

std::size_t index_of(const std::vector<Array>& arrays, const std::string& name) {
  return static_cast<std::size_t>(std::ranges::find(arrays, name, &Array::name) - arrays.begin());
}

Buffers pick(const Buffers& buffers, const std::vector<std::size_t>& indices) {
  Buffers picked;
  picked.reserve(indices.size());
  for (const std::size_t index : indices) picked.push_back(buffers[index]);
  return picked;
}

}  // namespace

Pipeline Pipelines::get(const KernelCall& call) {
  // A pipeline has special code for only so many sizes of threadgroup, so each size has its own.
  const Size3 group = call.threadgroup.value_or(Size3{0});
  ops::Key key;
  key.add(call.place, call.kernel, group.x, group.y, group.z, call.options.defines.size());
  for (const auto& [name, value] : call.options.defines) key.add(name, value);
  for (const auto& [name, value] : call.constants) key.add(name, value.components());
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = pipelines_.find(key.bytes); found != pipelines_.end()) return found->second;
  }
  Source source = call.source.text.empty() ? Source::from_file(call.source.path) : call.source;
  const bool is_instance = call.kernel.ends_with('>');
  if (is_instance) {
    source.text +=
        fmt::format("\ntemplate [[host_name(\"{0}\")]] [[kernel]] decltype({1}) {1};\n", kInstanceName, call.kernel);
  }
  Pipeline pipeline = device_.compile(source, call.options)
                          .pipeline(is_instance ? std::string(kInstanceName) : call.kernel, call.constants);
  const std::scoped_lock lock(mutex_);
  return pipelines_.emplace(std::move(key.bytes), std::move(pipeline)).first->second;
}

Runner::Runner(const Call& call, const std::vector<Array>& arrays, Pipelines& pipelines) {
  if (const auto* op = std::get_if<OpCall>(&call)) {
    name_ = op->op;
    plan_ = Op::find(op->op).plan(pipelines.device(), op->layouts(arrays), op->attributes, op->options);
    for (const OpCall::Argument& argument : op->arguments) {
      if (!argument.array.empty()) inputs_.push_back(index_of(arrays, argument.array));
    }
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i].is_output) outputs_.push_back(i);
    }
    return;
  }
  const auto& kernel = std::get<KernelCall>(call);
  name_ = kernel.kernel;
  try {
    const Pipeline pipeline = pipelines.get(kernel);
    if (const std::string objection = kernel.objection ? kernel.objection(pipeline.info()) : ""; !objection.empty()) {
      throw Unsuitable(objection);
    }
    launch_.emplace(pipeline);
    for (const ArgumentInfo& argument : pipeline.info().arguments) bind(kernel, arrays, argument);
    if (kernel.counts_groups) {
      launch_->threadgroups(kernel.extent, *kernel.threadgroup);
    } else {
      launch_->threads(kernel.extent, kernel.threadgroup);
    }
  } catch (const ArgumentError& error) {
    std::string message = error.what();
    if (const std::size_t at = message.find(kInstanceName); at != std::string::npos) {
      message.replace(at, kInstanceName.size(), kernel.kernel);
    }
    refuse("{}: {}", kernel.place, message);
  }
}

void Runner::bind(const KernelCall& call, const std::vector<Array>& arrays, const ArgumentInfo& argument) {
  const auto names_it = [&](std::string_view key) {
    return key == argument.name || key == fmt::to_string(argument.index);
  };
  const auto is_its_pair = [&](const auto& pair) { return names_it(pair.first); };
  if (argument.space == AddressSpace::threadgroup) {
    const auto length = std::ranges::find_if(call.threadgroup_memory, is_its_pair);
    if (length == call.threadgroup_memory.end()) refuse("\"threadgroup_memory\" has no length for '{}'", argument.name);
    launch_->threadgroup_memory(argument.index, length->second);
    return;
  }

  std::optional<ValueBuilder> builder;
  for (const auto& [key, value] : call.values->get_ref<const Json::object_t&>()) {
    const std::size_t part = std::min(key.find_first_of(".["), key.size());
    if (!names_it(key.substr(0, part))) continue;
    if (!builder) builder.emplace(argument);
    builder->assign(key.substr(part), value);
  }
  if (builder) {
    const std::vector<std::byte> bytes = std::move(*builder).finish("\"{}\": 0");
    launch_->bytes(argument.index, bytes);
    return;
  }

  const auto renamed = std::ranges::find_if(call.bound, is_its_pair);
  const auto array = std::ranges::find_if(arrays, [&](const Array& each) {
    return renamed == call.bound.end() ? names_it(each.name) : each.name == renamed->second;
  });
  if (array == arrays.end()) {
    refuse(R"(the argument '{}' of kernel '{}' is not among the "inputs", "outputs" or "values")", argument.name,
           call.kernel);
  }
  // Integers and structs may be views of any bytes, but two real types are never meant to be mixed.
  const DType element = innermost(argument.type).dtype;
  if (is_real(element) && is_real(array->layout.dtype) && element != array->layout.dtype) {
    refuse("'{}' is {}, but kernel '{}' takes {} there", array->name, to_string(array->layout.dtype), call.kernel,
           argument.type.name);
  }
  if (argument.writable && !array->is_output && writable_input_.empty()) writable_input_ = array->name;
  slots_.emplace_back(argument.index, array - arrays.begin());
}

Launch Runner::launch_on(const Buffers& buffers) const {
  Launch launch = *launch_;
  for (const auto& [slot, array] : slots_) launch.buffer(slot, buffers[array]);
  return launch;
}

void Runner::encode(const Stream& stream, const Buffers& buffers) const {
  plan_ ? plan_->encode(stream, pick(buffers, inputs_), pick(buffers, outputs_)) : stream.dispatch(launch_on(buffers));
}

void Runner::encode(Graph& graph, const Buffers& buffers) const {
  if (plan_) {
    plan_->encode(graph, pick(buffers, inputs_), pick(buffers, outputs_));
  } else {
    graph.add(launch_on(buffers));
  }
}

}  // namespace metalloid::tune
