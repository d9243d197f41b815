// Runs the requests of a kernel or an op. Each is checked alone, and then those that may be are joined into one launch.
#include "model.h"

#include <algorithm>

namespace metalloid::triton {
namespace {

constexpr std::size_t kMostJobs = 256;
/// A request with this many bytes of inputs on the device is not worth copying into a batch.
constexpr std::size_t kRunsInPlace = std::size_t{1} << 20;

/// A request that has passed its checks.
struct Call {
  Request* request;
  std::vector<Input> inputs;
  std::vector<Shape> shapes;
  std::shared_ptr<const Job> job;
  /// 1 if the model has no batch axis.
  std::int64_t rows = 1;
};

struct Batch {
  std::vector<Call> calls;
  std::int64_t rows = 0;
};

bool have_like_rows(const std::vector<Shape>& left, const std::vector<Shape>& right) {
  return std::ranges::equal(left, right, [](const Shape& a, const Shape& b) {
    return std::equal(a.begin() + 1, a.end(), b.begin() + 1, b.end());
  });
}

std::vector<metalloid_buffer*> handles_of(const std::vector<Buffer>& buffers) {
  std::vector<metalloid_buffer*> handles(buffers.size());
  std::ranges::transform(buffers, handles.begin(), &Buffer::get);
  return handles;
}

class TensorInstance final : public Instance {
 public:
  TensorInstance(std::shared_ptr<const TensorModel> model, api::Instance* handle, Worker worker)
      : model_(std::move(model)), config_(model_->config()), handle_(handle), worker_(std::move(worker)) {}

  void execute(std::vector<Request>& requests) override {
    start_ = now();
    std::vector<Batch> batches;
    for (Request& request : requests) {
      try {
        place(check_request(request), batches);
      } catch (const std::exception& error) {
        request.fail(error);
      }
    }
    for (const Batch& batch : batches) {
      if (batch.calls.size() > 1 && run_together(batch)) continue;
      for (const Call& call : batch.calls) run_alone(call);
    }
  }

 private:
  std::shared_ptr<const Job> job_for(const std::vector<Shape>& shapes) {
    if (const auto found = jobs_.find(shapes); found != jobs_.end()) return found->second;
    auto job = std::make_shared<const Job>(model_->plan(shapes));
    if (jobs_.size() == kMostJobs) jobs_.clear();
    return jobs_[shapes] = std::move(job);
  }

  Call check_request(Request& request) {
    Call call{&request, request.read_inputs(config_), {}, {}};
    for (const Input& input : call.inputs) call.shapes.push_back(input.shape);
    call.job = job_for(call.shapes);
    if (config_.max_batch_size > 0) call.rows = call.shapes.at(0).at(0);
    return call;
  }

  bool is_in_place(const Input& input) const {
    return !model_->copies_inputs() && input.pieces.size() == 1 &&
           worker_.can_share(input.pieces[0], model_->alignment());
  }

  bool may_join(const Call& call) const {
    std::size_t in_place = 0;
    for (const Input& input : call.inputs) in_place += is_in_place(input) ? input.pieces[0].size : 0;
    return call.job->keeps_rows_apart && in_place < kRunsInPlace;
  }

  void place(Call call, std::vector<Batch>& batches) const {
    auto batch = !may_join(call) ? batches.end() : std::ranges::find_if(batches, [&](const Batch& other) {
      return may_join(other.calls[0]) && have_like_rows(other.calls[0].shapes, call.shapes);
    });
    if (batch == batches.end()) batch = batches.emplace(batch);
    batch->rows += call.rows;
    batch->calls.push_back(std::move(call));
  }

  std::vector<Piece> add_outputs(const Call& call) const {
    std::vector<Piece> pieces;
    for (std::size_t i = 0; i < config_.outputs.size(); ++i) {
      const Port& port = config_.outputs[i];
      const Shape& shape = call.job->outputs[i];
      pieces.push_back(call.request->add_output(port, shape, port.bytes(shape), worker_.gpu()));
    }
    return pieces;
  }

  Times compute(const Job& job, const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) const {
    Times times{.start = start_, .compute_start = now()};
    job.queue(worker_, handles_of(inputs), handles_of(outputs));
    worker_.synchronize();
    times.compute_end = now();
    return times;
  }

  /// After a failure, nothing may still use a request's memory, nor be left to fail the next one.
  void settle() const { metalloid_error_release(metalloid_stream_synchronize(worker_.stream())); }

  /// Through shared memory, a client can make an output overlap its other tensors.
  static bool overlaps_another(const Piece& output, const std::vector<Piece>& outputs, const Call& call) {
    const auto overlaps = [&](const Piece& other) { return &other != &output && other.overlaps(output); };
    return std::ranges::any_of(outputs, overlaps) ||
           std::ranges::any_of(call.inputs, [&](const Input& in) { return std::ranges::any_of(in.pieces, overlaps); });
  }

  void run_alone(const Call& call) const {
    try {
      std::vector<Buffer> inputs;
      inputs.reserve(call.inputs.size());
      for (const Input& input : call.inputs) {
        inputs.push_back(is_in_place(input) ? worker_.share(input.pieces[0]) : worker_.gather(input.pieces));
      }
      const std::vector<Piece> targets = add_outputs(call);
      std::vector<Buffer> outputs;
      std::vector<std::size_t> staged;
      for (const Piece& target : targets) {
        const bool direct = worker_.can_share(target, model_->alignment()) && !overlaps_another(target, targets, call);
        if (!direct) staged.push_back(outputs.size());
        outputs.push_back(direct ? worker_.share(target) : worker_.allocate(target.size));
      }

      const Times times = compute(*call.job, inputs, outputs);
      for (const std::size_t i : staged) worker_.scatter({&targets[i], 1}, outputs[i].get());
      worker_.synchronize();
      report_batch(handle_, call.rows, times);
      call.request->finish(times);
    } catch (const std::exception& error) {
      settle();
      call.request->fail(error);
    }
  }

  /// False if the launch is past a limit or fails, as for a bad index. Then no request has been touched, and running
  /// them alone shows whose fault it is.
  bool run_together(const Batch& batch) {
    std::vector<Buffer> outputs;
    Times times;
    try {
      std::vector<Shape> shapes = batch.calls[0].shapes;
      for (Shape& shape : shapes) shape[0] = batch.rows;
      const auto job = job_for(shapes);
      if (!job->keeps_rows_apart || !have_like_rows(job->outputs, batch.calls[0].job->outputs)) return false;

      std::vector<Buffer> inputs;
      for (std::size_t i = 0; i < shapes.size(); ++i) {
        std::vector<Piece> pieces;
        for (const Call& call : batch.calls) std::ranges::copy(call.inputs[i].pieces, std::back_inserter(pieces));
        inputs.push_back(worker_.gather(pieces));
      }
      for (std::size_t i = 0; i < job->outputs.size(); ++i) {
        outputs.push_back(worker_.allocate(config_.outputs[i].bytes(job->outputs[i])));
      }
      times = compute(*job, inputs, outputs);
    } catch (const std::exception&) {
      settle();
      return false;
    }
    answer(batch, outputs, times);
    return true;
  }

  void answer(const Batch& batch, const std::vector<Buffer>& outputs, const Times& times) const {
    std::vector<std::vector<Piece>> targets(outputs.size());
    for (const Call& call : batch.calls) {
      std::vector<Piece> own;
      try {
        own = add_outputs(call);
      } catch (const std::exception& error) {
        call.request->fail(error);
      }
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        targets[i].push_back(own.empty() ? Piece{.size = config_.outputs[i].bytes(call.job->outputs[i])} : own[i]);
      }
    }
    try {
      for (std::size_t i = 0; i < outputs.size(); ++i) worker_.scatter(targets[i], outputs[i].get());
      worker_.synchronize();
      report_batch(handle_, batch.rows, times);
    } catch (const std::exception& error) {
      settle();
      for (const Call& call : batch.calls) call.request->fail(error);
    }
    for (const Call& call : batch.calls) {
      if (!call.request->is_finished()) call.request->finish(times);
    }
  }

  std::shared_ptr<const TensorModel> model_;
  const Config& config_;
  api::Instance* handle_;
  Worker worker_;
  std::map<std::vector<Shape>, std::shared_ptr<const Job>> jobs_;
  /// When the server handed over the requests at hand.
  std::uint64_t start_ = 0;
};

}  // namespace

TensorModel::TensorModel(Config config)
    : config_(std::move(config)),
      joins_requests_(config_.parameters.choice("join_requests", {"true", "false"}) == 0 &&
                      config_.max_batch_size > 0) {}

std::unique_ptr<Instance> TensorModel::create_instance(api::Instance* handle, Worker worker) const {
  return std::make_unique<TensorInstance>(std::static_pointer_cast<const TensorModel>(shared_from_this()), handle,
                                          std::move(worker));
}

Job TensorModel::plan(const std::vector<Shape>& inputs) const {
  std::uint64_t bytes = 0;
  const auto count = [&](std::uint64_t more) {
    if (more > config_.max_bytes - bytes) {
      refuse("the request's inputs, outputs and scratch memory are over the model's max_bytes of {}",
             config_.max_bytes);
    }
    bytes += more;
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    count(config_.check_size(config_.inputs[i].name, inputs[i], config_.inputs[i].type.dtype));
  }
  Job job = make_job(inputs);
  count(job.scratch_bytes);
  job.keeps_rows_apart = job.keeps_rows_apart && joins_requests_ && !inputs.empty();
  for (std::size_t i = 0; i < job.outputs.size(); ++i) {
    const Port& port = config_.outputs[i];
    const Shape& shape = job.outputs[i];
    if (!port.admits(shape)) refuse("'{}' would have the shape {}, but its dims are {}", port.name, shape, port.dims);
    count(config_.check_size(port.name, shape, port.type.dtype));
    job.keeps_rows_apart = job.keeps_rows_apart && shape[0] == inputs[0][0];
  }
  return job;
}

void TensorModel::try_shapes() const {
  const bool batched = config_.max_batch_size > 0;
  const bool is_fixed = std::ranges::all_of(config_.inputs, [&](const Port& port) {
    return std::count(port.dims.begin() + batched, port.dims.end(), -1) == 0;
  });
  std::string first_cause;
  for (const bool is_last : {false, true}) {
    std::vector<Shape> shapes;
    for (const Port& port : config_.inputs) {
      Shape& shape = shapes.emplace_back(port.dims);
      if (batched) shape[0] = is_last ? config_.max_batch_size : 1;
      std::ranges::replace(shape, -1, is_last ? 16 : 1);
    }
    try {
      plan(shapes);
      return;
    } catch (const Mismatch&) {
      throw;
    } catch (const Failure& failure) {
      // An op's message gives the extents that it objects to. If two shapes get the same one, they are not the cause.
      if (is_last && (is_fixed || (config_.kind == Config::Kind::op && first_cause == failure.what()))) throw;
      first_cause = failure.what();
    }
  }
}

std::optional<std::string> TensorModel::file_named(const std::string& name) const {
  if (!exists(config_.folder / (name + ".npy"))) return std::nullopt;
  return name + ".npy";
}

}  // namespace metalloid::triton
