// A model that is one kernel of a .metal file. Its parameters are checked against the kernel's reflection as it loads.
#include "kernel_value.h"
#include "model.h"

#include <algorithm>
#include <array>

namespace metalloid::triton {
namespace {

using Launch = Owner<metalloid_launch, metalloid_launch_release>;
using Library = Owner<metalloid_library, metalloid_library_release>;
using Pipeline = Owner<metalloid_pipeline, metalloid_pipeline_release>;

constexpr std::int64_t kDefaultMaxThreads = std::int64_t{1} << 30;

Library compile(Config& config, const Worker& worker) {
  Parameters& parameters = config.parameters;
  std::vector<std::string> macros;
  for (const auto& [name, value] : parameters.with_prefix("define.")) macros.push_back(name + "=" + value);
  std::vector<const char*> defines(macros.size());
  std::ranges::transform(macros, defines.begin(), &std::string::c_str);
  const char* folder = config.folder.c_str();

  metalloid_compile_options options{};
  options.struct_size = sizeof options;
  options.include_dirs = &folder;
  options.include_dir_count = 1;
  options.defines = defines.data();
  options.define_count = defines.size();
  options.math = static_cast<metalloid_math_mode>(parameters.choice("math", {"safe", "relaxed", "fast"}));
  options.dialect = static_cast<metalloid_dialect>(parameters.choice("dialect", {"portable", "native"}));
  return make<Library>(metalloid_library_compile, worker.device(), nullptr, config.artifact.c_str(), &options);
}

Pipeline make_pipeline(Config& config, const Worker& worker) {
  const Library library = compile(config, worker);
  const auto& info = *get<const metalloid_library_info*>(metalloid_library_get_info, library.get());
  for (const metalloid_diagnostic* warning : std::span(info.warnings, info.warning_count)) {
    log(api::LogLevel::warning, fmt::format("{}:{}: {}", warning->file, warning->line, warning->message).c_str());
  }
  const std::span names(info.kernel_names, info.kernel_count);
  const auto chosen = config.parameters.text("kernel");
  if (!chosen && names.size() != 1) {
    refuse("{} has the kernels [{}]: name one in the parameter 'kernel'", config.artifact.string(),
           fmt::join(names, ", "));
  }
  std::vector<Value> given;
  for (const auto& [name, text] : config.parameters.with_prefix("constant.")) given.emplace_back(name, text);
  std::vector<metalloid_value> constants(given.size());
  std::ranges::transform(given, constants.begin(), &Value::get);
  return make<Pipeline>(metalloid_pipeline_create, library.get(), chosen ? chosen->c_str() : names[0], constants.data(),
                        constants.size());
}

/// As on the command line, a pointer to bytes, to `void` or to a struct takes any type.
void check_type(const metalloid_argument_info& argument, std::string_view tensor, metalloid_dtype dtype) {
  const metalloid_dtype wanted = element_of(argument.type).dtype;
  if (wanted == dtype || wanted == METALLOID_DTYPE_NONE) return;
  if (wanted == METALLOID_DTYPE_INT8 || wanted == METALLOID_DTYPE_UINT8) return;
  refuse("the kernel's argument '{}' takes {}, but '{}' is {}", argument.name, argument.type->name, tensor,
         metalloid_dtype_name(dtype));
}

std::size_t size_of(const metalloid_buffer* buffer) {
  return get<const metalloid_buffer_info*>(metalloid_buffer_get_info, buffer)->size;
}

/// What one argument of the kernel gets.
struct Binding {
  const metalloid_argument_info* argument = nullptr;
  /// With both, the output starts as a copy of the input.
  std::optional<std::size_t> input;
  std::optional<std::size_t> output;
  Buffer weights;
  std::optional<KernelValue> value;
  std::optional<Expression> threadgroup_bytes;

  bool is_one_value() const { return (input || output) && argument->reference; }
};

/// The part of a launch that follows from the inputs' shapes.
struct Sizes {
  metalloid_size3 grid{};
  metalloid_size3 threadgroup{};
  /// For each binding.
  std::vector<std::vector<std::byte>> values;
  std::vector<std::size_t> threadgroup_bytes;
};

class KernelModel final : public TensorModel {
 public:
  KernelModel(const Config& config, const Worker& worker)
      : TensorModel(config), pipeline_(make_pipeline(config_, worker)), shapes_(config_) {
    const auto& kernel = *get<const metalloid_pipeline_info*>(metalloid_pipeline_get_info, pipeline_.get());
    for (const auto* argument : std::span(kernel.arguments, kernel.argument_count)) {
      bindings_.push_back(bind(*argument, worker));
      alignment_ = std::max(alignment_, argument->type->alignment);
    }
    for (std::size_t i = 0; i < config_.outputs.size(); ++i) {
      if (std::ranges::count(bindings_, i, &Binding::output) == 0) {
        refuse("no argument of the kernel '{}' writes the output '{}'", kernel.name, config_.outputs[i].name);
      }
    }
    read_grid();
    max_threads_ = config_.parameters.integer("max_threads", kDefaultMaxThreads, 1);
    config_.parameters.refuse_unread(fmt::format("the kernel '{}'", kernel.name));
    takes_one_row_ = config_.max_batch_size > 0 && !sees_batch();
    keeps_rows_apart_ = !takes_one_row_ && std::ranges::none_of(bindings_, &Binding::is_one_value);
    try_shapes();
  }

 private:
  Binding bind(const metalloid_argument_info& argument, const Worker& worker) {
    Binding binding;
    binding.argument = &argument;
    const std::string name = argument.name;
    if (argument.space == METALLOID_SPACE_THREADGROUP) {
      const std::string key = "threadgroup_memory." + name;
      const auto text = config_.parameters.text(key);
      if (!text) refuse("the kernel's argument '{}' needs its bytes in the parameter '{}'", name, key);
      binding.threadgroup_bytes.emplace(key, *text, shapes_.names());
      return binding;
    }

    const std::optional<std::string> given = config_.parameters.text("bind." + name);
    const std::vector<std::string> sources = split_list(given.value_or(name));
    binding.input = find_port(config_.inputs, sources.front());
    if (argument.writable) binding.output = find_port(config_.outputs, sources.back());
    if (sources.size() > (binding.input && binding.output ? 2 : 1) && (binding.input || binding.output)) {
      refuse("the parameter 'bind.{}' must be one tensor, or for a writable argument an input and an output", name);
    }
    if (binding.input) check_type(argument, sources.front(), config_.inputs[*binding.input].type.dtype);
    if (binding.output) check_type(argument, sources.back(), config_.outputs[*binding.output].type.dtype);
    if (binding.input || binding.output) return binding;

    if (const auto file = given ? given : file_named(name); file && file->ends_with(".npy")) {
      Weights weights = worker.load(config_.folder / *file);
      check_type(argument, *file, weights.dtype);
      if (argument.writable)
        refuse("the kernel's argument '{}' must be const, as every request shares {}", name, *file);
      if (argument.reference && size_of(weights.buffer.get()) != argument.type->size) {
        refuse("{} of the shape {} is not one {}, as the kernel's argument '{}' needs", *file, weights.shape,
               argument.type->name, name);
      }
      binding.weights = std::move(weights.buffer);
    } else if (argument.writable) {
      refuse("the kernel's argument '{}' needs an input or an output, but the model has none named '{}'", name,
             sources.back());
    } else {
      binding.value.emplace(argument, config_.parameters, shapes_);
    }
    return binding;
  }

  std::vector<Expression> read_extents(const std::string& key) {
    const auto text = config_.parameters.text(key);
    if (!text) return {};
    std::vector<Expression> extents = shapes_.parse_list(key, *text);
    if (extents.size() > 3) refuse("the parameter '{}' has more than three extents", key);
    return extents;
  }

  void read_grid() {
    counts_groups_ = config_.parameters.has("groups");
    if (counts_groups_ && config_.parameters.has("grid")) refuse("give the parameter 'grid' or 'groups', not both");
    grid_ = read_extents(counts_groups_ ? "groups" : "grid");
    threadgroup_ = read_extents("threadgroup");
    if (counts_groups_ && threadgroup_.empty()) refuse("the parameter 'groups' needs 'threadgroup' too");
    const auto is_constant = [](const Expression& extent) { return extent.names_used().empty(); };
    if (!threadgroup_.empty() && std::ranges::all_of(threadgroup_, is_constant)) {
      const auto trial = make<Launch>(metalloid_launch_create, pipeline_.get());
      check(metalloid_launch_set_threadgroups(trial.get(), {1, 1, 1}, evaluate(threadgroup_, {}, 1)));
    }
  }

  /// Otherwise the launch is the same for any number of rows.
  bool sees_batch() const {
    const auto tells_batch = [&](const Binding& each) { return each.value && each.value->depends_on_batch(shapes_); };
    const auto covers_batch = [&](const Expression& extent) { return shapes_.depends_on_batch(extent); };
    return grid_.empty() || std::ranges::any_of(grid_, covers_batch) ||
           std::ranges::any_of(threadgroup_, covers_batch) || std::ranges::any_of(bindings_, tells_batch);
  }

  static metalloid_size3 evaluate(const std::vector<Expression>& extents, std::span<const std::int64_t> values,
                                  std::int64_t least) {
    std::array<std::uint32_t, 3> size{1, 1, 1};
    for (std::size_t i = 0; i < extents.size(); ++i) size[i] = extents[i].integer(values, least, UINT32_MAX);
    return {size[0], size[1], size[2]};
  }

  /// The number of the argument's type that the tensor holds.
  static std::size_t count_elements(const Binding& binding, const Port& port, const Shape& shape) {
    const metalloid_argument_info& argument = *binding.argument;
    const std::size_t each = argument.type->size != 0 ? argument.type->size : port.bytes({});
    const std::size_t bytes = port.bytes(shape);
    if (argument.reference ? bytes != each : bytes % each != 0) {
      refuse("'{}' of the shape {} is not {} {}, as the kernel's argument '{}' needs", port.name, shape,
             argument.reference ? "one" : "a whole number of", argument.type->name, argument.name);
    }
    return bytes / each;
  }

  Job make_job(const std::vector<Shape>& inputs) const override {
    if (takes_one_row_ && inputs[0][0] != 1) {
      refuse("expected a batch of 1, as neither the model's grid nor any value uses 'batch', but got {}", inputs[0][0]);
    }
    const auto [values, outputs] = shapes_.solve(inputs);
    Job job{.outputs = outputs, .keeps_rows_apart = keeps_rows_apart_, .queue = {}};
    Sizes sizes;
    std::size_t first_output = 0;
    for (const Binding& binding : bindings_) {
      sizes.values.push_back(binding.value ? binding.value->bytes(values) : std::vector<std::byte>());
      const auto& length = binding.threadgroup_bytes;
      sizes.threadgroup_bytes.push_back(length ? length->integer(values, 0, UINT32_MAX) : 0);
      const auto [in, out] = std::pair(binding.input, binding.output);
      const std::size_t taken = in ? count_elements(binding, config_.inputs[*in], inputs[*in]) : 0;
      const std::size_t given = out ? count_elements(binding, config_.outputs[*out], outputs[*out]) : 0;
      if (in && out && taken != given) {
        refuse("'{}' of the shape {} cannot start as '{}' of the shape {}", config_.outputs[*out].name, outputs[*out],
               config_.inputs[*in].name, inputs[*in]);
      }
      if (in && !out && binding.argument->writable) job.scratch_bytes += config_.inputs[*in].bytes(inputs[*in]);
      if (out == 0) first_output = given;
    }

    if (grid_.empty() && first_output > UINT32_MAX) refuse("a grid cannot be {} threads wide", first_output);
    sizes.grid =
        grid_.empty() ? metalloid_size3{static_cast<std::uint32_t>(first_output), 1, 1} : evaluate(grid_, values, 0);
    if (!threadgroup_.empty()) sizes.threadgroup = evaluate(threadgroup_, values, 1);
    const auto volume = [](metalloid_size3 size) { return 1.0 * size.x * size.y * size.z; };
    const double threads = volume(sizes.grid) * (counts_groups_ ? volume(sizes.threadgroup) : 1);
    if (threads > static_cast<double>(max_threads_)) {
      refuse("the request needs {:.0f} threads, over the model's max_threads of {}", threads, max_threads_);
    }
    job.queue = [this, sizes = std::move(sizes)](const Worker& worker, Job::Buffers in, Job::Buffers out) {
      queue(sizes, worker, in, out);
    };
    return job;
  }

  void queue(const Sizes& sizes, const Worker& worker, Job::Buffers inputs, Job::Buffers outputs) const {
    const auto launch = make<Launch>(metalloid_launch_create, pipeline_.get());
    check((counts_groups_ ? metalloid_launch_set_threadgroups : metalloid_launch_set_threads)(launch.get(), sizes.grid,
                                                                                              sizes.threadgroup));
    // What the kernel leaves unwritten must not show an earlier request's data.
    for (const metalloid_buffer* output : outputs) worker.clear(output);

    for (std::size_t i = 0; i < bindings_.size(); ++i) {
      const Binding& binding = bindings_[i];
      const std::uint32_t index = binding.argument->index;
      if (binding.threadgroup_bytes) {
        check(metalloid_launch_set_threadgroup_memory(launch.get(), index, sizes.threadgroup_bytes[i]));
      } else if (binding.value) {
        check(metalloid_launch_set_bytes(launch.get(), index, sizes.values[i].data(), sizes.values[i].size()));
      } else if (binding.input && binding.argument->writable) {
        // An input's memory is the client's, or another model's.
        const metalloid_buffer* input = inputs[*binding.input];
        const Buffer spare = binding.output ? nullptr : worker.allocate(size_of(input));
        const metalloid_buffer* copy = binding.output ? outputs[*binding.output] : spare.get();
        check(metalloid_stream_copy(worker.stream(), copy, input));
        check(metalloid_launch_set_buffer(launch.get(), index, copy));
      } else {
        const metalloid_buffer* buffer = binding.input    ? inputs[*binding.input]
                                         : binding.output ? outputs[*binding.output]
                                                          : binding.weights.get();
        check(metalloid_launch_set_buffer(launch.get(), index, buffer));
      }
    }
    check(metalloid_stream_dispatch(worker.stream(), launch.get()));
  }

  Pipeline pipeline_;
  KernelShapes shapes_;
  std::vector<Binding> bindings_;
  /// With none, there is a thread for each element of the first output.
  std::vector<Expression> grid_;
  std::vector<Expression> threadgroup_;
  bool counts_groups_ = false;
  std::int64_t max_threads_ = 0;
  bool takes_one_row_ = false;
  bool keeps_rows_apart_ = false;
};

}  // namespace

std::shared_ptr<Model> load_kernel(const Config& config, const Worker& worker) {
  return std::make_shared<KernelModel>(config, worker);
}

}  // namespace metalloid::triton
