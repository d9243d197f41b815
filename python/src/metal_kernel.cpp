#include "checking.h"
#include "exchange.h"
#include "recording.h"
#include "streams.h"

#include <metalloid/metal_kernel.hpp>

#include <algorithm>

namespace metalloid::python {
namespace {

using namespace nb::literals;

/// The name of an input in messages.
Name input_name(const Name& inputs, const KernelDefinition& definition, std::size_t index) {
  return index < definition.input_names.size() ? inputs.field(definition.input_names[index]) : inputs.item(index);
}

KernelInput to_input(nb::handle value, const Name& name, Purpose purpose) {
  PyObject* object = value.ptr();
  if (PyBool_Check(object)) return Scalar(value.is(Py_True));
  if (PyLong_Check(object)) return to_element(value, DType::int32, name);
  if (PyFloat_CheckExact(object)) return to_element(value, DType::float32, name);
  if (auto tensor = find_tensor(value, name, purpose)) return std::move(*tensor);
  // NumPy's scalars keep their types.
  const std::optional<DType> dtype = nb::hasattr(value, "dtype") ? find_dtype(value.attr("dtype")) : std::nullopt;
  if (dtype && PyNumber_Check(object)) return to_wide_scalar(value, name).astype(*dtype);
  if (PyFloat_Check(object)) return to_element(value, DType::float32, name);
  if (PyComplex_Check(object)) return to_element(value, DType::complex64, name);
  wrong_type(name, "an array or a number", value);
}

TemplateArgument to_template_argument(nb::handle entry, const Name& name) {
  if (!is_list_or_tuple(entry) || nb::len(entry) != 2) {
    fail(PyExc_ValueError, name.str() + " is " + nb::repr(entry).c_str() + ", but must be a pair (name, value)");
  }
  const nb::tuple pair = to_items(entry, name);
  TemplateArgument argument{to_str(pair[0], name.item(0)), false};
  const nb::handle value = pair[1];
  static const nb::handle numpy_bool = nb::getattr(nb::module_::import_("numpy"), "bool_").release();
  if (PyBool_Check(value.ptr()) || value.type().is(numpy_bool)) {
    argument.value = to_flag(value, name);
  } else if (PyIndex_Check(value.ptr())) {
    const Name all = "template";
    argument.value = static_cast<std::int32_t>(to_integer(value, all.field(argument.name), INT32_MIN, INT32_MAX));
  } else if (const auto dtype = find_dtype(value)) {
    argument.value = *dtype;
  } else {
    fail(PyExc_ValueError,
         "template['" + argument.name + "'] is " + nb::repr(value).c_str() + ", but must be a bool, an int or a dtype");
  }
  return argument;
}

/// Converts each item with `convert(item, its name)`.
template <typename Convert>
auto convert_items(nb::handle value, const Name& name, const Convert& convert) {
  const nb::tuple items = to_items(value, name);
  std::vector<decltype(convert(value, name))> results;
  results.reserve(items.size());
  for (const nb::handle item : items) results.push_back(convert(item, name.item(results.size())));
  return results;
}

Size3 to_xyz(nb::handle value, const Name& name) {
  const nb::tuple extents = to_items(value, name);
  if (extents.size() != 3) {
    fail(PyExc_ValueError, name.str() + " has " + std::to_string(extents.size()) + " extents, but must have 3");
  }
  return to_size3(extents, name);
}

std::vector<KernelInput> to_inputs(const KernelDefinition& definition, nb::handle value, Purpose purpose) {
  const Name name = "inputs";
  // An array is a sequence too, of its rows.
  if (!is_list_or_tuple(value)) wrong_type(name, "a list or a tuple", value);
  const nb::tuple items = to_items(value, name);
  std::vector<KernelInput> inputs;
  inputs.reserve(items.size());
  for (const nb::handle item : items) {
    inputs.push_back(to_input(item, input_name(name, definition, inputs.size()), purpose));
  }
  return inputs;
}

/// The stream that was asked for, or else the current one of the inputs' device.
Stream choose_stream(const KernelDefinition& definition, const std::vector<KernelInput>& inputs, nb::handle asked) {
  const Name all = "inputs";
  Name first = "stream";
  std::optional<Stream> stream;
  if (!asked.is_none()) stream = to_stream(asked, first);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&inputs[i]);
    if (tensor == nullptr) continue;
    if (stream) {
      check_same_device(*tensor, input_name(all, definition, i), stream->device(), first);
    } else {
      stream = current_stream(tensor->device());
      first = input_name(all, definition, i);
    }
  }
  return stream ? *stream : current_stream(without_gil(Device::best));
}

bool reads_shared_memory(const KernelCall& call) {
  return std::ranges::any_of(call.inputs, [](const KernelInput& input) {
    const auto* tensor = std::get_if<Tensor>(&input);
    return tensor != nullptr && is_shared_on_host(*tensor);
  });
}

std::vector<Tensor> call_checked(const MetalKernel& kernel, KernelCall& call, const Checker& checker) {
  std::vector<Tensor> inputs;
  for (const KernelInput& input : call.inputs) {
    if (const auto* tensor = std::get_if<Tensor>(&input)) inputs.push_back(*tensor);
  }
  std::vector<Tensor> outputs;
  std::vector<Finding> findings = without_gil([&] {
    // A recorder must see the caller's tensors, not their stand-ins.
    const Recorder hidden;
    const Stream home = *call.stream.stream();
    std::vector<TensorUse> uses;
    for (KernelInput& input : call.inputs) {
      auto* tensor = std::get_if<Tensor>(&input);
      if (tensor == nullptr) continue;
      order_after(tensor->stream(), home);
      if (kernel.definition().ensure_row_contiguous) *tensor = tensor->contiguous();
      uses.push_back({tensor});
    }
    std::vector<Finding> found = run_checked(checker, uses, [&](const Stream& stream) {
      call.stream = stream;
      outputs = kernel(call);
    });
    for (Tensor& output : outputs) output = output.to(home);
    return found;
  });
  report_kernel(kernel.definition().name, inputs, outputs, {});
  // The checker can only guess which arguments are outputs, and whether they were filled. Here both are known.
  const auto is_unwritten = [](const Finding& finding) { return finding.kind == Finding::Kind::never_written; };
  if (call.init_value) std::erase_if(findings, is_unwritten);
  for (Finding& finding : findings) {
    if (is_unwritten(finding) && is_checking_strictly()) finding.severity = Finding::Severity::error;
  }
  report(findings);
  return outputs;
}

nb::list call_kernel(const MetalKernel& kernel, nb::handle inputs, nb::handle output_shapes, nb::handle output_dtypes,
                     nb::handle grid, nb::handle threadgroup, nb::handle templates, nb::handle init_value,
                     nb::handle verbose, nb::handle stream) {
  KernelCall call{.inputs = to_inputs(kernel.definition(), inputs, {.passing = stream.is_none()}),
                  .output_shapes = convert_items(output_shapes, "output_shapes", to_shape),
                  .output_dtypes = convert_items(output_dtypes, "output_dtypes", to_dtype),
                  .grid = to_xyz(grid, "grid"),
                  .threadgroup = to_xyz(threadgroup, "threadgroup")};
  if (!templates.is_none()) call.templates = convert_items(templates, "template", to_template_argument);
  if (!init_value.is_none()) call.init_value = to_wide_scalar(init_value, "init_value");
  call.stream = choose_stream(kernel.definition(), call.inputs, stream);
  // Through `sys.stdout`, so that a notebook shows it.
  if (to_flag(verbose, "verbose")) nb::print(to_text(kernel.source(call)));

  std::vector<Tensor> outputs;
  if (const Checker* checker = active_checker()) {
    outputs = call_checked(kernel, call, *checker);
  } else {
    const ReleasedGil release;
    outputs = kernel(call);
    if (reads_shared_memory(call)) call.stream.stream()->synchronize();
  }
  call.inputs.clear();
  release_returned();

  nb::list results;
  for (Tensor& output : outputs) results.append(nb::cast(std::move(output)));
  return results;
}

MetalKernel define_kernel(nb::handle name, nb::handle input_names, nb::handle output_names, nb::handle source,
                          nb::handle header, nb::handle ensure_row_contiguous, nb::handle atomic_outputs,
                          nb::handle compile_options) {
  return metal_kernel({.name = to_str(name, "name"),
                       .input_names = to_strs(input_names, "input_names"),
                       .output_names = to_strs(output_names, "output_names"),
                       .source = to_str(source, "source"),
                       .header = to_str(header, "header"),
                       .ensure_row_contiguous = to_flag(ensure_row_contiguous, "ensure_row_contiguous"),
                       .atomic_outputs = to_flag(atomic_outputs, "atomic_outputs"),
                       .options = to_compile_options(compile_options, "compile_options")});
}

}  // namespace

void bind_metal_kernel(nb::module_& module) {
  // Every argument takes None, so that our own message refuses it.
  nb::class_<MetalKernel>(module, "MetalKernel", "What `metal_kernel` returns.")
      .def("__call__", &call_kernel, nb::kw_only(), "inputs"_a.none(), "output_shapes"_a.none(),
           "output_dtypes"_a.none(), "grid"_a.none(), "threadgroup"_a.none(), "template"_a = nb::none(),
           "init_value"_a = nb::none(), "verbose"_a.none() = false, "stream"_a = nb::none(),
           "Queues the kernel over `grid` threads, and returns a list of new tensors.")
      .def_prop_ro("name", [](const MetalKernel& self) { return to_text(self.definition().name); });
  module.def("metal_kernel", &define_kernel, "name"_a.none(), "input_names"_a.none(), "output_names"_a.none(),
             "source"_a.none(), "header"_a.none() = "", "ensure_row_contiguous"_a.none() = true,
             "atomic_outputs"_a.none() = false, "compile_options"_a = nb::none(),
             "A kernel that is written as a body alone, as for `mlx.core.fast.metal_kernel`.");
}

}  // namespace metalloid::python
