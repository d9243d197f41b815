// The kinds of model. A model is loaded once on each device that it has instances on, and they share it.
#pragma once

#include "request.h"

#include <functional>

namespace metalloid::triton {

class Instance {
 public:
  /// Waits for the requests that it still has.
  virtual ~Instance() = default;

  /// Answers each request, now or later.
  virtual void execute(std::vector<Request>& requests) = 0;
};

class Model : public std::enable_shared_from_this<Model> {
 public:
  virtual ~Model() = default;

  /// The instance keeps the model alive.
  virtual std::unique_ptr<Instance> create_instance(api::Instance* handle, Worker worker) const = 0;
};

/// What a kernel or an op does with inputs of given shapes.
struct Job {
  using Buffers = std::span<metalloid_buffer* const>;

  std::vector<Shape> outputs;
  std::size_t scratch_bytes = 0;
  /// Whether each row of the outputs depends on that row of the inputs alone, so that requests can be joined.
  bool keeps_rows_apart = false;
  /// Queues the work, on a buffer for each of the model's inputs and outputs.
  std::function<void(const Worker&, Buffers inputs, Buffers outputs)> queue;
};

/// A kernel or an op.
class TensorModel : public Model {
 public:
  std::unique_ptr<Instance> create_instance(api::Instance* handle, Worker worker) const final;

  /// The shapes include the batch's axis. Throws if they do not suit the model, or are past its limits.
  Job plan(const std::vector<Shape>& inputs) const;

  const Config& config() const { return config_; }
  /// What a buffer needs to be used where it lies.
  std::size_t alignment() const { return alignment_; }
  /// Whether it needs inputs that cannot change as it runs, as those in a client's shared memory can.
  bool copies_inputs() const { return copies_inputs_; }

 protected:
  /// The model could answer no request, whatever its shapes.
  class Mismatch : public Failure {
   public:
    using Failure::Failure;
  };

  explicit TensorModel(Config config);

  virtual Job make_job(const std::vector<Shape>& inputs) const = 0;
  /// Plans some made-up requests, so that a mistake in the configuration shows when it loads.
  void try_shapes() const;
  /// The file NAME.npy of the model's folder, if there is one.
  std::optional<std::string> file_named(const std::string& name) const;

  Config config_;
  std::size_t alignment_ = 16;
  bool copies_inputs_ = false;

 private:
  bool joins_requests_;
};

std::shared_ptr<Model> load_kernel(const Config& config, const Worker& worker);
std::shared_ptr<Model> load_op(const Config& config, const Worker& worker);
std::shared_ptr<Model> load_decoder(const Config& config, const Worker& worker);

}  // namespace metalloid::triton
