// A model that is one built-in op.
#include "model.h"
#include "op_rows.h"

#include <algorithm>

namespace metalloid::triton {
namespace {

/// One input of the op. With none of these, it is left out.
struct Operand {
  std::optional<std::size_t> input;
  Weights weights;
  std::optional<Value> number;
};

Shape shape_of(const metalloid_layout& layout) { return {layout.shape, layout.shape + layout.ndim}; }

bool is_row_major(const metalloid_layout& layout) {
  if (std::count(layout.shape, layout.shape + layout.ndim, 0) != 0) return true;
  std::int64_t stride = 1;
  for (std::size_t axis = layout.ndim; axis-- > 0; stride *= layout.shape[axis]) {
    if (layout.shape[axis] != 1 && layout.strides[axis] != stride) return false;
  }
  return true;
}

class OpModel final : public TensorModel {
 public:
  OpModel(const Config& config, const Worker& worker) : TensorModel(config) {
    op_ = get<const metalloid_op_info*>(metalloid_op_find, config_.parameters.text("op")->c_str());
    device_.reset(get<metalloid_device*>(
        metalloid_device_open, get<const metalloid_device_info*>(metalloid_device_get_info, worker.device())->id));
    // These count their input in one pass and place it in the next, which would leave gaps if it had changed.
    copies_inputs_ = op_->name == std::string_view("sort") || op_->name == std::string_view("topk");
    bind_inputs(worker);
    read_attributes();
    config_.parameters.refuse_unread(fmt::format("the op '{}', whose inputs are [{}]", op_->name,
                                                 fmt::join(std::span(op_->input_names, op_->input_count), ", ")));
    try_shapes();
  }

 private:
  /// For each input of the op, the model's inputs, files or numbers that it gets.
  std::vector<std::vector<std::string>> find_sources() {
    std::vector<std::vector<std::string>> sources(op_->input_count);
    std::vector<std::string> left(config_.inputs.size());
    std::ranges::transform(config_.inputs, left.begin(), &Port::name);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const std::string name = op_->input_names[i];
      if (const auto given = config_.parameters.text("bind." + name)) {
        sources[i] = split_list(*given);
      } else if (const auto found = find_port(config_.inputs, name) ? name : file_named(name)) {
        sources[i] = {*found};
      }
      for (const std::string& source : sources[i]) std::erase(left, source);
    }
    // What is not bound by name goes by its order.
    for (std::size_t i = 0; i < sources.size() && !left.empty(); ++i) {
      if (!sources[i].empty()) continue;
      const auto end = op_->input_kinds[i] == METALLOID_INPUT_LIST ? left.end() : left.begin() + 1;
      sources[i].assign(left.begin(), end);
      left.erase(left.begin(), end);
    }
    if (!left.empty()) refuse("the op '{}' has no place for the input '{}'", op_->name, left[0]);
    return sources;
  }

  /// A misnamed file of weights would otherwise be passed over, and the op would run without them.
  void refuse_unread_files(const std::vector<std::vector<std::string>>& sources, const std::string& left_out) const {
    for (const auto& entry : std::filesystem::directory_iterator(config_.folder)) {
      const std::string file = entry.path().filename();
      const auto reads = [&](const auto& each) { return std::ranges::count(each, file) != 0; };
      if (!file.ends_with(".npy") || file.starts_with('.') || std::ranges::any_of(sources, reads)) continue;
      refuse("nothing reads {0}, and the op '{1}' has no '{2}': name the file in 'bind.{2}', or remove it", file,
             op_->name, left_out);
    }
  }

  void bind_inputs(const Worker& worker) {
    const std::vector<std::vector<std::string>> sources = find_sources();
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const std::string name = op_->input_names[i];
      const metalloid_input_kind kind = op_->input_kinds[i];
      if (sources[i].empty()) {
        if (kind != METALLOID_INPUT_OPTIONAL_ARRAY) {
          refuse("the op '{0}' needs '{1}': add an input, a file {1}.npy or the parameter 'bind.{1}'", op_->name, name);
        }
        refuse_unread_files(sources, name);
        operands_.emplace_back();
      }
      if (sources[i].size() > 1 && kind != METALLOID_INPUT_LIST)
        refuse("the parameter 'bind.{}' cannot be a list", name);
      for (const std::string& source : sources[i]) {
        Operand& operand = operands_.emplace_back();
        operand.input = find_port(config_.inputs, source);
        if (operand.input) continue;
        if (source.ends_with(".npy")) {
          operand.weights = worker.load(config_.folder / source);
        } else if (operand.number.emplace(name, source).get().kind > METALLOID_VALUE_FLOAT ||
                   kind != METALLOID_INPUT_ARRAY_OR_NUMBER) {
          refuse("the parameter 'bind.{}' must be an input{} or a .npy file, but is '{}'", name,
                 kind == METALLOID_INPUT_ARRAY_OR_NUMBER ? ", a number" : "", source);
        }
      }
    }
  }

  void read_attributes() {
    const std::span known(op_->attribute_names, op_->attribute_count);
    for (const auto& [name, text] : config_.parameters.with_prefix("attribute.")) {
      if (std::find(known.begin(), known.end(), name) == known.end()) {
        refuse("the op '{}' has no attribute '{}'; it has [{}]", op_->name, name, fmt::join(known, ", "));
      }
      attribute_texts_.emplace_back(name, text);
    }
    for (const Value& each : attribute_texts_) {
      metalloid_value& attribute = attributes_.emplace_back(each.get());
      if (std::string_view(attribute.name) != "dtype") continue;
      attribute.kind = METALLOID_VALUE_DTYPE;
      attribute.dtype = parse_dtype(attribute.text);
    }
  }

  Shape check_output(const Port& port, const metalloid_layout& layout) const {
    Shape shape = shape_of(layout);
    // The server's dims cannot be empty, so a lone number is [1].
    if (shape.size() + 1 == port.dims.size() && shape.size() == (config_.max_batch_size > 0 ? 1 : 0))
      shape.push_back(1);
    if (layout.dtype != port.type.dtype || shape.size() != port.dims.size()) {
      throw Mismatch(fmt::format("the op '{}' gives {} with {} axes, but the output '{}' is {} with the dims {}",
                                 op_->name, metalloid_dtype_name(layout.dtype), layout.ndim, port.name, port.type.name,
                                 port.dims));
    }
    // An op lays its outputs out as its inputs lie, and ours are row-major.
    if (!is_row_major(layout))
      throw Failure(fmt::format("'{}' would not be row-major", port.name), api::Code::internal);
    return shape;
  }

  Job make_job(const std::vector<Shape>& shapes) const override {
    std::vector<metalloid_layout> layouts(operands_.size());
    std::vector<metalloid_value> inputs(operands_.size());
    std::vector<bool> from_request;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const auto& [input, weights, number] = operands_[i];
      from_request.push_back(input.has_value());
      if (number) inputs[i] = number->get();
      if (!input && !weights.buffer) continue;
      const Shape& shape = input ? shapes[*input] : weights.shape;
      layouts[i] = {input ? config_.inputs[*input].type.dtype : weights.dtype, shape.size(), shape.data(), nullptr};
      inputs[i].kind = METALLOID_VALUE_LAYOUT;
      inputs[i].layout = &layouts[i];
    }
    metalloid_op_call call{};
    call.struct_size = sizeof call;
    call.inputs = inputs.data();
    call.input_count = inputs.size();
    call.attributes = attributes_.data();
    call.attribute_count = attributes_.size();
    const std::shared_ptr<const metalloid_plan> plan =
        make<Owner<metalloid_plan, metalloid_plan_release>>(metalloid_plan_create, device_.get(), op_->name, &call);

    const auto& info = *get<const metalloid_plan_info*>(metalloid_plan_get_info, plan.get());
    if (info.output_count < config_.outputs.size()) {
      refuse("the op '{}' gives {} outputs, but the model has {}", op_->name, info.output_count,
             config_.outputs.size());
    }
    Job job;
    job.scratch_bytes = info.scratch_bytes;
    // The outputs that the model leaves out still need memory.
    std::vector<std::size_t> spare_bytes;
    for (const metalloid_layout& output : std::span(info.outputs, info.output_count)) {
      if (job.outputs.size() < config_.outputs.size()) {
        job.outputs.push_back(check_output(config_.outputs[job.outputs.size()], output));
      } else {
        job.scratch_bytes += spare_bytes.emplace_back(config_.check_size("an output", shape_of(output), output.dtype));
      }
    }
    job.keeps_rows_apart = config_.max_batch_size > 0 &&
                           keeps_rows_apart({op_->name, inputs, from_request, attributes_, info.outputs[0].ndim});
    job.queue = [this, plan, spare_bytes](const Worker& worker, Job::Buffers in, Job::Buffers out) {
      queue(plan.get(), spare_bytes, worker, in, out);
    };
    return job;
  }

  void queue(const metalloid_plan* plan, const std::vector<std::size_t>& spare_bytes, const Worker& worker,
             Job::Buffers inputs, Job::Buffers outputs) const {
    std::vector<metalloid_buffer*> arrays;
    for (const auto& [input, weights, number] : operands_) {
      if (input || weights.buffer) arrays.push_back(input ? inputs[*input] : weights.buffer.get());
    }
    std::vector<metalloid_buffer*> results(outputs.begin(), outputs.end());
    std::vector<Buffer> spares;
    for (const std::size_t bytes : spare_bytes) results.push_back(spares.emplace_back(worker.allocate(bytes)).get());
    check(metalloid_plan_encode(plan, worker.stream(), arrays.data(), arrays.size(), results.data(), results.size()));
  }

  const metalloid_op_info* op_ = nullptr;
  Owner<metalloid_device, metalloid_device_release> device_;
  std::vector<Operand> operands_;
  std::vector<Value> attribute_texts_;
  /// They point into those.
  std::vector<metalloid_value> attributes_;
};

}  // namespace

std::shared_ptr<Model> load_op(const Config& config, const Worker& worker) {
  return std::make_shared<OpModel>(config, worker);
}

}  // namespace metalloid::triton
