// Whole kernels, called as those of `torch.mps.compile_shader` are.

#include "checking.h"
#include "exchange.h"
#include "recording.h"
#include "streams.h"
#include "values.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <mutex>

namespace metalloid::python {
namespace {

using namespace nb::literals;

/// Something that is compiled for each device at its first use there. Call `get` without the GIL.
template <typename Compiled>
class PerDevice {
 public:
  explicit PerDevice(std::function<Compiled(const Device&)> compile) : compile_(std::move(compile)) {}

  Compiled get(const Device& device) {
    const std::scoped_lock lock(mutex_);
    for (const Compiled& compiled : known_) {
      if (compiled.device() == device) return compiled;
    }
    return known_.emplace_back(compile_(device));
  }

 private:
  std::function<Compiled(const Device&)> compile_;
  std::mutex mutex_;
  std::vector<Compiled> known_;
};

// Both are first compiled for the CPU, which gives errors and reflection without opening a GPU.
struct Shader {
  std::shared_ptr<PerDevice<Library>> libraries;
  Library reflection;
};

struct ShaderKernel {
  std::shared_ptr<PerDevice<Pipeline>> pipelines;
  Pipeline reflection;
  /// For each of its arguments, in messages.
  std::vector<std::string> names;
};

Shader compile(nb::handle source, nb::handle options) {
  auto libraries = std::make_shared<PerDevice<Library>>(
      [text = Source{to_str(source, "source")}, settings = to_compile_options(options, "options")](
          const Device& device) { return device.compile(text, settings); });
  const Device& cpu = cpu_device();
  return {libraries, without_gil([&] { return libraries->get(cpu); })};
}

ConstantValue::Number to_number(nb::handle value, const Name& name) {
  const Scalar number = to_wide_scalar(value, name);
  if (number.dtype() == DType::boolean) return number.as<bool>();
  if (number.dtype() == DType::int64) return number.as<std::int64_t>();
  if (number.dtype() == DType::uint64) return number.as<std::uint64_t>();
  return number.as<double>();
}

ShaderKernel find_kernel(const Shader& shader, const std::string& name, const nb::dict& values) {
  const Name argument = "constants";
  Constants constants;
  for (const auto [key, value] : values) {
    const std::string constant = to_str(nb::str(key), argument);
    std::vector<ConstantValue::Number> numbers;
    for (const nb::handle item : is_list_or_tuple(value) ? to_items(value, argument) : nb::make_tuple(value)) {
      numbers.push_back(to_number(item, argument.field(constant)));
    }
    constants.emplace(constant, ConstantValue(std::move(numbers)));
  }
  auto pipelines = std::make_shared<PerDevice<Pipeline>>([=, libraries = shader.libraries](const Device& device) {
    return libraries->get(device).pipeline(name, constants);
  });
  const Device& cpu = cpu_device();
  ShaderKernel kernel{pipelines, without_gil([&] { return pipelines->get(cpu); }), {}};
  for (const ArgumentInfo& each : kernel.reflection.info().arguments) {
    kernel.names.push_back("argument " + std::to_string(each.index) + " ('" + each.name + "')");
  }
  return kernel;
}

struct Binding {
  const ArgumentInfo* argument;
  const std::string* name;
  std::optional<Tensor> tensor;
  std::vector<std::byte> bytes;
};

std::optional<DType> find_cast(nb::handle casts, std::uint32_t index) {
  const nb::object cast = nb::isinstance<nb::dict>(casts) ? casts.attr("get")(index) : nb::borrow(casts);
  if (cast.is_none()) return std::nullopt;
  const std::string text = to_str(cast, "arg_casts");
  if (text == "fp16") return DType::float16;
  if (text == "bf16") return DType::bfloat16;
  if (const auto dtype = find_dtype(cast)) return dtype;
  fail(PyExc_ValueError, "arg_casts has '" + text + "', but takes 'fp16', 'bf16' or the name of a dtype");
}

Binding to_binding(const ArgumentInfo& argument, const std::string& name, nb::handle value, nb::handle casts,
                   bool on_current_stream) {
  Binding binding{&argument, &name, {}, {}};
  if (!PyLong_Check(value.ptr()) && !PyFloat_Check(value.ptr())) {
    binding.tensor = find_tensor(value, name, {.written = argument.writable, .passing = on_current_stream});
  }
  if (!binding.tensor) {
    if (argument.writable) wrong_type(name, "an array, as the kernel may write it", value);
    binding.bytes = pack(value, argument.type, find_cast(casts, argument.index), name);
    return binding;
  }

  const Tensor& tensor = *binding.tensor;
  if (argument.writable && tensor.is_read_only()) {
    fail(PyExc_ValueError, name + " is read-only, but the kernel may write it");
  }
  // As in PyTorch, a scalar on the CPU goes with arrays on any device.
  if (!argument.writable && tensor.ndim() == 0 && tensor.device() == cpu_device()) {
    const Scalar scalar = without_gil([&] { return tensor.item(); });
    binding.bytes = pack(to_python(scalar), argument.type, scalar.dtype(), name);
    binding.tensor.reset();
  } else {
    check_element_type(tensor.dtype(), argument.type, name);
  }
  return binding;
}

/// An argument's position is its buffer index.
std::vector<Binding> bind_all(const ShaderKernel& kernel, const nb::args& values, nb::handle casts,
                              bool on_current_stream) {
  const KernelInfo& info = kernel.reflection.info();
  std::vector<Binding> bindings;
  bindings.reserve(info.arguments.size());
  std::size_t expected = 0;
  for (std::size_t i = 0; i < info.arguments.size(); ++i) {
    const ArgumentInfo& argument = info.arguments[i];
    if (argument.space == AddressSpace::threadgroup) continue;
    if (argument.index >= values.size()) fail(PyExc_TypeError, info.name + "() is missing " + kernel.names[i]);
    expected = std::max<std::size_t>(expected, argument.index + 1);
    bindings.push_back(to_binding(argument, kernel.names[i], values[argument.index], casts, on_current_stream));
  }
  // None may stand for an argument that the function constants have removed.
  for (std::size_t i = expected; i < values.size(); ++i) {
    if (nb::handle(values[i]).is_none()) continue;
    fail(PyExc_TypeError, info.name + "() takes " + std::to_string(expected) + " arguments, but was given " +
                              std::to_string(values.size()));
  }
  std::ranges::sort(bindings, {}, [](const Binding& binding) { return binding.argument->index; });
  return bindings;
}

struct ShaderCall {
  std::vector<Binding> bindings;
  Size3 threads = {};
  Size3 group = {};
  std::vector<std::pair<std::variant<std::int64_t, std::string>, std::size_t>> threadgroup_memory = {};
};

Size3 to_extents(nb::handle value, const Name& name) {
  const bool is_number = !PySequence_Check(value.ptr());
  return to_size3(is_number ? nb::make_tuple(value) : to_items(value, name), name);
}

void set_grid(ShaderCall& call, const KernelInfo& info, nb::handle threads, nb::handle group_size) {
  if (threads.is_none()) {
    const auto first = std::ranges::find_if(call.bindings, [](const Binding& each) { return each.tensor.has_value(); });
    if (first == call.bindings.end()) fail(PyExc_TypeError, "threads must be given, as no argument is an array");
    call.threads.x = to_integer(nb::int_(first->tensor->size()), "threads", 0, UINT32_MAX);
  } else {
    call.threads = to_extents(threads, "threads");
  }
  call.group = group_size.is_none() ? Size3{std::clamp(call.threads.x, 1U, info.max_threads_per_threadgroup)}
                                    : to_extents(group_size, "group_size");
}

void set_threadgroup_memory(ShaderCall& call, nb::handle lengths) {
  const Name name = "threadgroup_memory";
  if (lengths.is_none()) return;
  if (!nb::isinstance<nb::dict>(lengths)) wrong_type(name, "a dict", lengths);
  for (const auto [key, length] : nb::borrow<nb::dict>(lengths)) {
    auto& [slot, bytes] = call.threadgroup_memory.emplace_back();
    bytes = to_integer(length, name, 0);
    if (nb::isinstance<nb::str>(key)) {
      slot = to_str(key, name);
    } else {
      slot = to_integer(key, name);
    }
  }
}

Stream choose_stream(const ShaderCall& call, nb::handle asked) {
  Name first = "stream";
  std::optional<Stream> stream;
  if (!asked.is_none()) stream = to_stream(asked, first);
  for (const Binding& binding : call.bindings) {
    if (!binding.tensor) continue;
    if (stream) {
      check_same_device(*binding.tensor, *binding.name, stream->device(), first);
    } else {
      stream = current_stream(binding.tensor->device());
      first = *binding.name;
    }
  }
  return stream ? *stream : current_stream(without_gil(Device::best));
}

/// From the first element to the end of the view. As in PyTorch, the kernel is not told the strides.
Buffer memory_of(const Tensor& tensor) {
  if (tensor.is_contiguous() && tensor.size() != 0) {
    return tensor.buffer().slice(tensor.offset() * size_of(tensor.dtype()), tensor.nbytes());
  }
  Buffer extent = extent_of(tensor);
  if (extent.size() == 0) return extent;
  return extent.slice(static_cast<std::byte*>(tensor.data()) - static_cast<std::byte*>(extent.address()));
}

void dispatch(const ShaderKernel& kernel, const ShaderCall& call, const Stream& stream) {
  Launch launch(kernel.pipelines->get(stream.device()));
  for (const Binding& binding : call.bindings) {
    if (binding.tensor) {
      launch.buffer(binding.argument->index, memory_of(*binding.tensor));
    } else {
      launch.bytes(binding.argument->index, binding.bytes);
    }
  }
  for (const auto& [slot, bytes] : call.threadgroup_memory) {
    launch.threadgroup_memory(std::visit([](const auto& key) { return Slot(key); }, slot), bytes);
  }
  launch.threads(call.threads, call.group);

  for (const Binding& binding : call.bindings) {
    if (binding.tensor) order_after(stream, binding.tensor->stream());
  }
  stream.dispatch(launch);
  bool shared = false;
  for (const Binding& binding : call.bindings) {
    if (!binding.tensor) continue;
    order_after(binding.tensor->stream(), stream);
    shared = shared || is_shared_on_host(*binding.tensor);
  }
  if (shared) stream.synchronize();
}

std::vector<Finding> dispatch_checked(const ShaderKernel& kernel, ShaderCall& call, const Stream& home,
                                      const Checker& checker) {
  home.synchronize();
  std::vector<TensorUse> uses;
  for (Binding& binding : call.bindings) {
    if (binding.tensor) uses.push_back({&*binding.tensor, binding.argument->writable});
  }
  return run_checked(checker, uses, [&](const Stream& stream) { dispatch(kernel, call, stream); });
}

void report_call(const ShaderKernel& kernel, const ShaderCall& call) {
  std::vector<Tensor> arrays;
  std::vector<Tensor> written;
  for (const Binding& binding : call.bindings) {
    if (!binding.tensor) continue;
    arrays.push_back(*binding.tensor);
    if (binding.argument->writable) written.push_back(*binding.tensor);
  }
  report_kernel(kernel.reflection.info().name, arrays, {}, written);
}

void call_shader(const ShaderKernel& kernel, const nb::args& values, nb::handle threads, nb::handle group_size,
                 nb::handle casts, nb::handle threadgroup_memory, nb::handle stream) {
  ShaderCall call{bind_all(kernel, values, casts, stream.is_none())};
  set_grid(call, kernel.reflection.info(), threads, group_size);
  set_threadgroup_memory(call, threadgroup_memory);
  const Stream where = choose_stream(call, stream);
  if (Recorder::is_listening()) without_gil([&] { report_call(kernel, call); });
  if (const Checker* checker = active_checker()) {
    report(without_gil([&] { return dispatch_checked(kernel, call, where, *checker); }));
  } else {
    without_gil([&] { dispatch(kernel, call, where); });
  }
  call.bindings.clear();
  release_returned();
}

}  // namespace

void bind_shader(nb::module_& module) {
  nb::class_<ShaderKernel>(module, "ShaderKernel", "A kernel of a `ShaderLibrary`.")
      .def("__call__", &call_shader, "args"_a, "threads"_a = nb::none(), "group_size"_a = nb::none(),
           "arg_casts"_a = nb::none(), "threadgroup_memory"_a = nb::none(), "stream"_a = nb::none(),
           "Queues the kernel, by default with a thread for each element of the first array.")
      .def_prop_ro("name", [](const ShaderKernel& self) { return to_text(self.reflection.info().name); })
      .def_prop_ro("max_threads_per_threadgroup",
                   [](const ShaderKernel& self) { return self.reflection.info().max_threads_per_threadgroup; })
      .def_prop_ro("thread_execution_width", [](const ShaderKernel& /*self*/) { return 32; })
      .def_prop_ro("static_thread_group_memory_length",
                   [](const ShaderKernel& self) { return self.reflection.static_threadgroup_memory(); });

  nb::class_<Shader>(module, "Shader")
      .def("kernel_names", [](const Shader& self) { return self.reflection.kernel_names(); })
      .def("kernel", &find_kernel);
  module.def("compile_shader", &compile, "source"_a.none(), "options"_a);
}

}  // namespace metalloid::python
