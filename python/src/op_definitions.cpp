// Ops and variants that are defined in Python. Their functions are kept for the life of the process.
#include "op_arguments.h"
#include "values.h"

#include <metalloid/op_definition.hpp>

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace metalloid::python {
namespace {

using namespace nb::literals;

/// Python may keep this after the plan has been made.
struct PlannerHandle {
  Planner* planner;

  Planner* operator->() const {
    if (planner == nullptr) fail(PyExc_ValueError, "a planner can be used only while its variant's function runs");
    return planner;
  }
};

nb::object to_python(const OpProblem& problem) {
  static const nb::handle type = from_package("_layout", "Problem");
  nb::list inputs;
  nb::list outputs;
  for (const OpInputLayout& input : problem.inputs) inputs.append(python::to_python(input));
  for (const Layout& output : problem.outputs) outputs.append(python::to_python(output));
  return type(problem.op, problem.device, inputs, python::to_python(problem.attributes), outputs,
              problem.half_precision, problem.for_gpu);
}

std::function<bool(const OpProblem&)> to_predicate(nb::handle function) {
  if (function.is_none()) return {};
  return [function = function.inc_ref()](const OpProblem& problem) {
    const nb::gil_scoped_acquire acquire;
    return static_cast<bool>(nb::bool_(function(to_python(problem))));
  };
}

void define_op(const std::string& name, const nb::list& inputs, const nb::dict& attributes, nb::handle infer) {
  OpDefinition definition{.name = name, .inputs = {}, .attributes = {}, .infer = {}, .variants = {}};
  for (const nb::handle input : inputs) {
    definition.inputs.push_back(
        {to_str(input[0], "an input's name"), static_cast<OpDefinition::Input::Kind>(nb::cast<int>(input[1]))});
  }
  for (const auto [key, value] : attributes) definition.attributes[to_str(key, "an attribute's name")] = std::nullopt;
  for (const auto& [attribute, fallback] : to_attributes(attributes, name)) definition.attributes[attribute] = fallback;
  definition.infer = [infer = infer.inc_ref()](const OpProblem& problem) {
    const nb::gil_scoped_acquire acquire;
    const std::string whole = problem.op + ": what infer returned";
    const Name result = whole;
    std::vector<Layout> outputs;
    for (const nb::handle item : to_items(infer(to_python(problem)), result)) {
      if (is_list_or_tuple(item)) wrong_type(result.item(outputs.size()), "a Layout", item);
      const OpInputLayout output = to_input_layout(item, result.item(outputs.size()));
      if (output.array() == nullptr) wrong_type(result.item(outputs.size()), "a Layout", item);
      outputs.push_back(*output.array());
    }
    return outputs;
  };
  without_gil([&] { return register_op(std::move(definition)); });
}

void define_variant(const std::string& op, const std::string& name, nb::handle function, nb::handle supports,
                    nb::handle suits) {
  const auto plan = [function = function.inc_ref()](Planner& planner) {
    const nb::gil_scoped_acquire acquire;
    const nb::object handle = nb::cast(PlannerHandle{&planner});
    const auto expire = [](PlannerHandle* held) { held->planner = nullptr; };
    const std::unique_ptr<PlannerHandle, decltype(expire)> guard(nb::inst_ptr<PlannerHandle>(handle), expire);
    function(handle);
  };
  register_variant(op, {name, plan, to_predicate(supports), to_predicate(suits)});
}

/// `parameter` is null if the kernel leaves that buffer index unused.
std::variant<Operand, Bytes> to_argument(nb::handle value, const ArgumentInfo* parameter, const Name& name) {
  if (parameter == nullptr) return Bytes{};
  if (nb::isinstance<Operand>(value)) {
    const auto& operand = nb::cast<const Operand&>(value);
    check_element_type(operand.dtype(), parameter->type, name);
    return operand;
  }
  if (parameter->writable) wrong_type(name, "an operand, as the kernel may write it", value);
  const bool is_raw = nb::hasattr(value, "tobytes") && (parameter->type.kind != TypeInfo::Kind::scalar ||
                                                        !nb::getattr(value, "ndim", nb::none()).equal(nb::int_(0)));
  return Bytes{pack(is_raw ? value.attr("tobytes")() : nb::borrow(value), parameter->type, std::nullopt, name)};
}

const ArgumentInfo* parameter_at(const KernelInfo& kernel, std::size_t index) {
  const auto found = std::ranges::find_if(kernel.arguments, [index](const ArgumentInfo& argument) {
    return argument.index == index && argument.space != AddressSpace::threadgroup;
  });
  return found != kernel.arguments.end() ? &*found : nullptr;
}

Size3 to_extents(nb::handle value, const Name& name) {
  return to_size3(is_list_or_tuple(value) ? to_items(value, name) : nb::make_tuple(value), name);
}

void launch(const PlannerHandle& self, nb::handle source, nb::handle kernel, nb::handle arguments, nb::handle groups,
            nb::handle threadgroup, nb::handle options) {
  KernelStep step{.source = {to_str(source, "source"), self->problem().op + ".metal"},
                  .kernel = to_str(kernel, "kernel"),
                  .arguments = {},
                  .groups = to_extents(groups, "groups"),
                  .threadgroup = to_extents(threadgroup, "threadgroup"),
                  .options = to_compile_options(options, "compile_options")};
  // The kernel's signature says what a number must become.
  const Device device = self->problem().device;
  const Library library = without_gil([&] { return device.compile(step.source, step.options); });
  const KernelInfo& info = library.kernel(step.kernel);
  const std::string whole = self->problem().op + ": arguments";
  const Name name = whole;
  for (const nb::handle item : to_items(arguments, name)) {
    const std::size_t index = step.arguments.size();
    step.arguments.push_back(to_argument(item, parameter_at(info, index), name.item(index)));
  }
  self->launch(std::move(step));
}

std::vector<Operand> call(const PlannerHandle& self, const std::string& op, nb::handle inputs, nb::handle attributes,
                          const std::vector<Operand>& outputs) {
  std::vector<BasicOpInput<Operand>> operands;
  for (const nb::handle item : to_items(inputs, "inputs")) {
    if (nb::isinstance<Operand>(item)) {
      operands.emplace_back(nb::cast<const Operand&>(item));
    } else if (item.is_none()) {
      operands.emplace_back();
    } else if (nb::hasattr(item, "__dlpack__")) {
      wrong_type(self->problem().op + ": an input for " + op, "an operand, a number or None", item);
    } else {
      operands.emplace_back(to_wide_scalar(item, "an input that is no operand"));
    }
  }
  return self->call(op, operands, to_attributes(attributes, op), outputs);
}

void bind_operand(nb::module_& module) {
  nb::class_<Operand>(module, "Operand", "Elements of an input, of an output or of scratch memory, in a plan.")
      .def_prop_ro("shape", [](const Operand& self) { return to_tuple(self.shape()); })
      .def_prop_ro("strides", [](const Operand& self) { return to_tuple(self.strides()); })
      .def_prop_ro("dtype", [](const Operand& self) { return nb::borrow(python::to_python(self.dtype())); })
      .def_prop_ro("size", &Operand::size)
      .def_prop_ro("alignment", &Operand::alignment, "Of its first element, up to 16 bytes.")
      .def("is_contiguous", &Operand::is_contiguous)
      .def(
          "view",
          [](const Operand& self, nb::handle shape, nb::handle strides, std::int64_t offset) {
            return self.view(to_shape(shape, "shape"), strides.is_none() ? Strides() : to_integers(strides, "strides"),
                             offset);
          },
          "shape"_a, "strides"_a = nb::none(), "offset"_a = 0);
}

void bind_planner(nb::module_& module) {
  using Self = const PlannerHandle&;
  nb::class_<PlannerHandle>(module, "Planner", "Collects a variant's steps.")
      .def_prop_ro("problem", [](Self self) { return to_python(self->problem()); })
      .def(
          "setting",
          [](Self self, const std::string& name, std::int64_t suggested, nb::handle choices) {
            return self->setting(name, suggested, to_integers(choices, "choices"));
          },
          "name"_a, "suggested"_a, "choices"_a)
      .def(
          "input", [](Self self, std::size_t index) { return self->input(index); }, "index"_a)
      .def(
          "output", [](Self self, std::size_t index) { return self->output(index); }, "index"_a)
      .def(
          "scratch",
          [](Self self, nb::handle shape, nb::handle dtype) {
            return self->scratch(to_shape(shape, "shape"), to_dtype(dtype, "dtype"));
          },
          "shape"_a, "dtype"_a)
      .def(
          "contiguous",
          [](Self self, const Operand& operand, nb::handle dtype) {
            return self->contiguous(operand, dtype.is_none() ? operand.dtype() : to_dtype(dtype, "dtype"));
          },
          "operand"_a, "dtype"_a = nb::none())
      .def(
          "copy", [](Self self, const Operand& to, const Operand& from) { self->copy(to, from); }, "to"_a, "source"_a)
      .def(
          "fill",
          [](Self self, const Operand& to, nb::handle value) { self->fill(to, to_wide_scalar(value, "value")); },
          "to"_a, "value"_a)
      .def("launch", &launch, "source"_a, "kernel"_a, "arguments"_a, nb::kw_only(), "groups"_a, "threadgroup"_a,
           "compile_options"_a = nb::none())
      .def("call", &call, "op"_a, "inputs"_a, "attributes"_a = nb::none(), "outputs"_a = std::vector<Operand>());
}

}  // namespace

void bind_op_definitions(nb::module_& module) {
  bind_operand(module);
  bind_planner(module);
  module.def("define_op", &define_op);
  module.def("define_variant", &define_variant, "op"_a, "name"_a, "plan"_a, "supports"_a.none(), "suits"_a.none());
}

}  // namespace metalloid::python
