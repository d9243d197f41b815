// Custom kernels, ops and plans.
#include "c/handles.h"
#include "c/values.h"
#include "ops/registry.h"
#include "runtime/state.h"

#include <metalloid/metal_kernel.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>

using namespace metalloid;
using namespace metalloid::c;

static_assert(static_cast<int>(OpDefinition::Input::Kind::list) == METALLOID_INPUT_LIST);

struct metalloid_custom_kernel {
  explicit metalloid_custom_kernel(MetalKernel kernel) : value(std::move(kernel)) {}

  MetalKernel value;
};

struct metalloid_plan {
  explicit metalloid_plan(OpPlan plan) : value(std::move(plan)) {
    for (const Layout& output : value.outputs()) outputs.push_back(describe(output));
    info = {value.variant().c_str(), outputs.data(), outputs.size(), value.scratch_bytes()};
  }

  OpPlan value;
  std::vector<metalloid_layout> outputs;
  metalloid_plan_info info = {};
};

namespace {

/// Borrows its names from the registry, which keeps an op for ever.
struct OpDescription {
  explicit OpDescription(const OpDefinition& definition) {
    for (const OpDefinition::Input& input : definition.inputs) {
      inputs.push_back(input.name.c_str());
      kinds.push_back(static_cast<metalloid_input_kind>(input.kind));
    }
    for (const auto& attribute : definition.attributes) attributes.push_back(attribute.first.c_str());
    info = {definition.name.c_str(), inputs.data(), kinds.data(), inputs.size(), attributes.data(), attributes.size()};
  }

  std::vector<const char*> inputs;
  std::vector<metalloid_input_kind> kinds;
  std::vector<const char*> attributes;
  metalloid_op_info info = {};
};

const metalloid_op_info* describe_op(std::string_view name) {
  static std::mutex mutex;
  static auto* const described = new std::map<const OpDefinition*, OpDescription>;
  const OpDefinition& definition = detail::Access::state(Op::find(name))->definition;
  const std::scoped_lock lock(mutex);
  return &described->try_emplace(&definition, definition).first->second.info;
}

/// Gives all of them, or none.
void hand_over(std::vector<Tensor> tensors, std::span<metalloid_tensor*> places) {
  std::vector<std::unique_ptr<metalloid_tensor>> handles;
  handles.reserve(tensors.size());
  for (Tensor& tensor : tensors) handles.push_back(std::make_unique<metalloid_tensor>(std::move(tensor)));
  for (std::size_t i = 0; i < handles.size(); ++i) places[i] = handles[i].release();
}

std::span<metalloid_tensor*> cleared(metalloid_tensor** outputs, std::size_t count) {
  const std::span places = array(outputs, count, "the place for the outputs");
  std::ranges::fill(places, nullptr);
  return places;
}

/// Inputs go by their order, so a name can only confirm it.
void check_name(const metalloid_value& input, std::size_t position, const std::string& expected) {
  if (input.name == nullptr || input.name == expected) return;
  refuse(fmt::format("input {}", position), fmt::format("is '{}', but was given as '{}'", expected, input.name));
}

TemplateArgument to_template_argument(const metalloid_value& value) {
  const std::string name = need_text(value.name, "a template argument's name");
  if (value.kind == METALLOID_VALUE_BOOL) return {name, value.integer != 0};
  if (value.kind == METALLOID_VALUE_DTYPE) return {name, to_dtype(value.dtype)};
  if (value.kind != METALLOID_VALUE_INT) refuse_kind(value, "the template argument", "a bool, an int or a dtype");
  if (!std::in_range<std::int32_t>(value.integer)) {
    refuse(fmt::format("the template argument '{}'", name), fmt::format("is {}, and no int is", value.integer));
  }
  return {name, static_cast<std::int32_t>(value.integer)};
}

KernelCall to_kernel_call(const std::vector<std::string>& input_names, const metalloid_custom_kernel_call& given) {
  KernelCall call{.inputs = {},
                  .output_shapes = {},
                  .output_dtypes = {},
                  .grid = to_size(given.grid),
                  .threadgroup = to_size(given.threadgroup),
                  .stream = where(given.stream)};
  for (const metalloid_value& input : array(given.inputs, given.input_count, "inputs")) {
    if (const std::size_t i = call.inputs.size(); i < input_names.size()) check_name(input, i, input_names[i]);
    if (input.kind == METALLOID_VALUE_TENSOR) {
      call.inputs.emplace_back(get(input.tensor));
    } else {
      call.inputs.emplace_back(to_number(input, "an input that is not a tensor"));
    }
  }
  for (const metalloid_layout& output : array(given.outputs, given.output_count, "outputs")) {
    if (output.strides != nullptr) refuse("an output", "is row-major, so its strides must be NULL");
    Layout layout = to_layout(&output);
    call.output_shapes.push_back(std::move(layout.shape));
    call.output_dtypes.push_back(layout.dtype);
  }
  for (const metalloid_value& argument : array(given.templates, given.template_count, "templates")) {
    call.templates.push_back(to_template_argument(argument));
  }
  if (given.init_value != nullptr) call.init_value = to_number(*given.init_value, "init_value");
  return call;
}

/// `Array` is Tensor for a run, and Layout for a plan, in which a tensor stands for its layout.
template <typename Array>
BasicOpInput<Array> to_op_input(const metalloid_value& input) {
  if (input.kind == METALLOID_VALUE_NONE) {
    // A kind that was left out would otherwise drop an optional input in silence.
    if (input.tensor != nullptr || input.layout != nullptr) refuse("an input", "has an array, but no kind");
    return {};
  }
  if constexpr (std::is_same_v<Array, Layout>) {
    if (input.kind == METALLOID_VALUE_LAYOUT) return to_layout(input.layout);
    if (input.kind == METALLOID_VALUE_TENSOR) return get(input.tensor).layout();
  } else {
    if (input.kind == METALLOID_VALUE_TENSOR) return get(input.tensor);
  }
  return to_number(input, "an input that is not a tensor");
}

template <typename Array>
struct Call {
  Call(const char* name, const metalloid_op_call& given)
      : op(Op::find(need_text(name, "the op's name"))),
        attributes(to_attributes(given.attributes, given.attribute_count)),
        options{.settings = to_settings(given.settings, given.setting_count),
                .half_precision = given.half_precision,
                .software_float64 = given.software_float64,
                .stream = where(given.stream)} {
    const std::vector<OpDefinition::Input>& declared = detail::Access::state(op)->definition.inputs;
    for (const metalloid_value& input : array(given.inputs, given.input_count, "inputs")) {
      if (const std::size_t i = inputs.size(); i < declared.size()) check_name(input, i, declared[i].name);
      inputs.push_back(to_op_input<Array>(input));
    }
    if (given.variant != nullptr) options.variant = given.variant;
  }

  Op op;
  std::vector<BasicOpInput<Array>> inputs;
  Attributes attributes;
  OpOptions options;
};

std::vector<Buffer> to_buffers(metalloid_buffer* const* handles, std::size_t count, std::string_view name) {
  std::vector<Buffer> buffers;
  for (const metalloid_buffer* handle : array(handles, count, name)) buffers.push_back(get(handle));
  return buffers;
}

}  // namespace

metalloid_error* metalloid_custom_kernel_create(const metalloid_custom_kernel_definition* definition,
                                                metalloid_custom_kernel** kernel) {
  return create(kernel, [&] {
    const auto& given = read_struct(definition, "metalloid_custom_kernel_definition");
    return metal_kernel({.name = need_text(given.name, "the name"),
                         .input_names = to_strings(given.input_names, given.input_count, "input_names"),
                         .output_names = to_strings(given.output_names, given.output_count, "output_names"),
                         .source = need_text(given.source, "the source"),
                         .header = given.header == nullptr ? "" : given.header,
                         .ensure_row_contiguous = !given.strided_inputs,
                         .atomic_outputs = given.atomic_outputs,
                         .options = to_compile_options(given.options)});
  });
}

metalloid_error* metalloid_custom_kernel_run(const metalloid_custom_kernel* kernel,
                                             const metalloid_custom_kernel_call* call, metalloid_tensor** outputs) {
  return guard([&] {
    const auto& given = read_struct(call, "metalloid_custom_kernel_call");
    const std::span places = cleared(outputs, given.output_count);
    const MetalKernel& run = need(kernel, "the kernel").value;
    hand_over(run(to_kernel_call(run.definition().input_names, given)), places);
  });
}

void metalloid_custom_kernel_release(metalloid_custom_kernel* kernel) { delete kernel; }

metalloid_error* metalloid_op_count(size_t* count) {
  return give(count, [] { return Op::names().size(); });
}

metalloid_error* metalloid_op_at(size_t index, const metalloid_op_info** info) {
  return give(info, [&] {
    const std::vector<std::string> names = Op::names();
    if (index >= names.size()) throw IndexError(fmt::format("there is no op {} of {}", index, names.size()));
    return describe_op(names[index]);
  });
}

metalloid_error* metalloid_op_find(const char* op, const metalloid_op_info** info) {
  return give(info, [&] { return describe_op(need_text(op, "the op's name")); });
}

metalloid_error* metalloid_op_run(const char* op, const metalloid_op_call* call, metalloid_tensor** outputs,
                                  size_t capacity, size_t* count) {
  return guard([&] {
    if (count != nullptr) *count = 0;
    const std::span places = cleared(outputs, capacity);
    const Call<Tensor> given(op, read_struct(call, "metalloid_op_call"));
    std::vector<Tensor> results = given.op(given.inputs, given.attributes, given.options);
    const std::size_t made = results.size();
    if (made > capacity || (count == nullptr && made != capacity)) {
      refuse(op, fmt::format("has {} output(s), but the capacity is {}", made, capacity));
    }
    hand_over(std::move(results), places);
    if (count != nullptr) *count = made;
  });
}

metalloid_error* metalloid_plan_create(const metalloid_device* device, const char* op, const metalloid_op_call* call,
                                       metalloid_plan** plan) {
  return create(plan, [&] {
    const Call<Layout> given(op, read_struct(call, "metalloid_op_call"));
    return given.op.plan(get(device), given.inputs, given.attributes, given.options);
  });
}

metalloid_error* metalloid_plan_get_info(const metalloid_plan* plan, const metalloid_plan_info** info) {
  return give(info, [&] { return &need(plan, "the plan").info; });
}

metalloid_error* metalloid_plan_encode(const metalloid_plan* plan, const metalloid_stream* stream,
                                       metalloid_buffer* const* inputs, size_t input_count,
                                       metalloid_buffer* const* outputs, size_t output_count) {
  return guard([&] {
    need(plan, "the plan")
        .value.encode(get(stream), to_buffers(inputs, input_count, "inputs"),
                      to_buffers(outputs, output_count, "outputs"));
  });
}

void metalloid_plan_release(metalloid_plan* plan) { delete plan; }
