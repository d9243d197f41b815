// Calls and plans ops by name. python/metalloid/ops has their signatures.
#include "checked_ops.h"
#include "op_arguments.h"
#include "ordering.h"
#include "recording.h"

#include <metalloid/tensor_map.hpp>

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace metalloid::python {
namespace {

using namespace nb::literals;

template <typename Convert>
auto convert_inputs(const std::string& op, nb::handle values, const Convert& convert) {
  if (!is_list_or_tuple(values)) wrong_type("inputs", "a list or a tuple", values);
  std::vector<decltype(convert(values, op))> inputs;
  const std::string whole = op + ": inputs";
  const Name name = whole;
  for (const nb::handle value : values) inputs.push_back(convert(value, name.item(inputs.size())));
  return inputs;
}

/// The stream of `ops.options`, or else the current one of the device of the first array.
Stream choose_stream(nb::handle options, const Tensor* first) {
  if (const nb::object asked = options.is_none() ? nb::none() : options.attr("stream"); !asked.is_none()) {
    return to_stream(asked, "stream");
  }
  return current_stream(first != nullptr ? first->device() : cpu_device());
}

nb::list call_op(const std::string& name, nb::handle input_values, nb::handle attribute_values,
                 nb::handle option_values) {
  const Op op = Op::find(name);
  std::vector<OpInput> inputs = convert_inputs(name, input_values, to_op_input);
  const Attributes attributes = to_attributes(attribute_values, name);
  OpOptions options = to_op_options(option_values);
  const auto first = std::ranges::find_if(inputs, &OpInput::array);
  const Stream stream = choose_stream(option_values, first != inputs.end() ? first->array() : nullptr);
  options.stream = stream;
  const Checker* checker = active_checker();
  if (checker != nullptr && !fusion_checks_ops()) check_op(op, inputs, attributes, options, *checker);

  std::vector<Tensor> outputs = without_gil([&] {
    std::vector<Tensor> results = op(inputs, attributes, options);
    const auto is_shared = [](const OpInput& input) { return input.array() && is_shared_on_host(*input.array()); };
    if (std::ranges::any_of(inputs, is_shared)) stream.synchronize();
    return results;
  });
  inputs.clear();
  release_returned();
  nb::list results;
  for (Tensor& output : outputs) results.append(nb::cast(std::move(output)));
  return results;
}

/// `query` gets the arguments of `Op::plan`.
template <typename Query>
auto describe_call(const std::string& name, nb::handle input_values, nb::handle attribute_values, nb::handle place,
                   nb::handle option_values, const Query& query) {
  const auto inputs = convert_inputs(name, input_values, to_input_layout);
  const Attributes attributes = to_attributes(attribute_values, name);
  const OpOptions options = to_op_options(option_values);
  const Device device = to_device(place, "device");
  return without_gil([&] { return query(Op::find(name), device, inputs, attributes, options); });
}

/// The plan's own inputs, which a Python caller's arrays must match.
struct Plan {
  OpPlan plan;
  std::string op;
  std::vector<Layout> inputs;
};

std::vector<Tensor> to_matching_tensors(const Plan& plan, const char* role, nb::handle values,
                                        const std::vector<Layout>& layouts, bool written) {
  const Name name = role;
  if (!is_list_or_tuple(values)) wrong_type(name, "a list or a tuple", values);
  if (nb::len(values) != layouts.size()) {
    fail(PyExc_ValueError, plan.op + ": expected " + std::to_string(layouts.size()) + " arrays as " + role +
                               ", but got " + std::to_string(nb::len(values)));
  }
  std::vector<Tensor> tensors;
  for (const nb::handle value : values) {
    const Name item = name.item(tensors.size());
    const Layout& layout = layouts[tensors.size()];
    const std::optional<Tensor> tensor = find_tensor(value, item, {.written = written});
    if (!tensor) wrong_type(item, "an array", value);
    bool matches = tensor->shape() == layout.shape && tensor->dtype() == layout.dtype;
    if (matches && layout.strides.empty()) matches = tensor->is_contiguous();
    for (std::size_t axis = 0; matches && axis < layout.strides.size() && tensor->size() != 0; ++axis) {
      matches = layout.shape[axis] == 1 || tensor->strides()[axis] == layout.strides[axis];
    }
    if (!matches) {
      fail(PyExc_ValueError, plan.op + ": expected " + nb::repr(to_python(layout)).c_str() + " for " + item.str() +
                                 ", but got " + nb::repr(to_python(tensor->layout())).c_str());
    }
    if (written && tensor->is_read_only()) fail(PyExc_ValueError, plan.op + ": " + item.str() + " is read-only");
    tensors.push_back(*tensor);
  }
  return tensors;
}

void encode(const Plan& self, nb::handle input_values, nb::handle output_values, nb::handle place) {
  const std::vector<Tensor> inputs = to_matching_tensors(self, "inputs", input_values, self.inputs, false);
  const std::vector<Tensor> outputs = to_matching_tensors(self, "outputs", output_values, self.plan.outputs(), true);
  const Stream stream = place.is_none() ? current_stream(self.plan.device()) : to_stream(place, "stream");
  const auto buffers_of = [](const std::vector<Tensor>& tensors) {
    std::vector<Buffer> buffers;
    buffers.reserve(tensors.size());
    for (const Tensor& tensor : tensors) buffers.push_back(extent_of(tensor));
    return buffers;
  };
  std::vector<Tensor> all = inputs;
  all.insert(all.end(), outputs.begin(), outputs.end());
  run_in_order(all, [&] {
    report_kernel(self.op + "/" + self.plan.variant(), inputs, {}, outputs);
    const std::vector<Buffer> input_buffers = buffers_of(inputs);
    const std::vector<Buffer> output_buffers = buffers_of(outputs);
    for (const Tensor& tensor : all) order_after(stream, tensor.stream());
    self.plan.encode(stream, input_buffers, output_buffers);
    for (const Tensor& tensor : all) order_after(tensor.stream(), stream);
  });
}

nb::tuple to_python(Size3 size) { return nb::make_tuple(size.x, size.y, size.z); }

void bind_plan(nb::module_& module) {
  nb::class_<Plan>(module, "Plan", "How one op runs on one device, for inputs of given layouts.")
      .def_ro("op", &Plan::op)
      .def_prop_ro("device", [](const Plan& self) { return self.plan.device(); })
      .def_prop_ro("variant", [](const Plan& self) { return self.plan.variant(); })
      .def_prop_ro("settings", [](const Plan& self) { return self.plan.settings(); })
      .def_prop_ro(
          "choices", [](const Plan& self) { return self.plan.choices(); }, "The values that each setting may take.")
      .def_prop_ro("scratch_bytes", [](const Plan& self) { return self.plan.scratch_bytes(); })
      .def_prop_ro("kernels",
                   [](const Plan& self) {
                     static const nb::handle type = from_package("_layout", "PlannedKernel");
                     nb::list kernels;
                     for (const auto& [name, groups, threadgroup] : self.plan.kernels()) {
                       kernels.append(type(name, to_python(groups), to_python(threadgroup)));
                     }
                     return kernels;
                   })
      .def_prop_ro("outputs",
                   [](const Plan& self) {
                     nb::list outputs;
                     for (const Layout& layout : self.plan.outputs()) outputs.append(python::to_python(layout));
                     return outputs;
                   })
      .def("encode", &encode, "inputs"_a.none(), "outputs"_a.none(), "stream"_a = nb::none(),
           "Queues the op on the caller's arrays, which have the plan's layouts. An output may overlap an input.")
      .def("__repr__", [](const Plan& self) {
        return "<Plan " + self.op + "/" + self.plan.variant() + " " + nb::repr(nb::cast(self.plan.settings())).c_str() +
               ">";
      });
}

}  // namespace

void check_op(const Op& op, const std::vector<OpInput>& inputs, const Attributes& attributes, OpOptions options,
              const Checker& checker) {
  std::vector<Finding> findings = without_gil([&] {
    std::vector<Tensor> arrays;
    for (const OpInput& input : inputs) {
      if (input.array() != nullptr) arrays.push_back(*input.array());
    }
    std::vector<TensorUse> uses;
    uses.reserve(arrays.size());
    for (Tensor& array : arrays) uses.push_back({&array});
    return run_checked(checker, uses, [&](const Stream& stream) {
      std::vector<OpInput> stand_ins = inputs;
      auto next = arrays.begin();
      for (OpInput& input : stand_ins) {
        if (input.array() != nullptr) input = *next++;
      }
      if (options.stream.stream()->device().info().backend != "cpu") options.settings["gpu"] = 1;
      options.stream = stream;
      op(stand_ins, attributes, options);
    });
  });
  // An op's launches may each write a part of its outputs.
  std::erase_if(findings, [](const Finding& finding) { return finding.kind == Finding::Kind::never_written; });
  report(findings);
}

void bind_ops(nb::module_& module) {
  bind_plan(module);
  module.def(
      "tensor_map",
      [](nb::handle array, nb::handle box) {
        const TensorMap map = tensor_map(to_tensor(array, "array"), to_shape(box, "box"));
        return nb::bytes(map.data(), map.size());
      },
      "array"_a, "box"_a,
      "What a kernel takes as a `TensorMap` of <metalloid/hopper.h>. It does not keep the array alive.");
  module.def("call_op", &call_op, "name"_a, "inputs"_a.none(), "attributes"_a.none(), "options"_a.none());
  module.def("op_names", &Op::names);
  module.def("op_variants", [](const std::string& name) { return Op::find(name).variants(); });
  module.def(
      "supported_variants",
      [](const std::string& name, nb::handle inputs, nb::handle attributes, nb::handle device, nb::handle options) {
        return describe_call(name, inputs, attributes, device, options,
                             [](const Op& op, const auto&... call) { return op.variants(call...); });
      },
      "name"_a, "inputs"_a.none(), "attributes"_a.none(), "device"_a.none(), "options"_a.none());
  module.def(
      "plan_op",
      [](const std::string& name, nb::handle inputs, nb::handle attributes, nb::handle device, nb::handle options) {
        return describe_call(name, inputs, attributes, device, options,
                             [](const Op& op, const Device& where, const auto& layouts, const auto&... rest) {
                               Plan plan{op.plan(where, layouts, rest...), op.name(), {}};
                               for (const OpInputLayout& input : layouts) {
                                 if (input.array() != nullptr) plan.inputs.push_back(*input.array());
                               }
                               return plan;
                             });
      },
      "name"_a, "inputs"_a.none(), "attributes"_a.none(), "device"_a.none(), "options"_a.none());
}

}  // namespace metalloid::python
