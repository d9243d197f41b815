// Lets a later layer put operations off, so as to fuse them. Their tensors are ordinary ones, whose storage is computed
// when its memory is first needed.
#pragma once

#include <metalloid/export.hpp>
#include <metalloid/tensor.hpp>

#include <optional>

namespace metalloid {
struct OpProblem;
}  // namespace metalloid

namespace metalloid::tensor {

class Storage;
struct OpCall;

/// The work that a pending storage waits for.
class Pending {
 public:
  Pending() = default;
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  virtual ~Pending() = default;

  /// Queues the work, and has the storage adopt the result. Any thread may call it.
  virtual void compute() = 0;
};

/// Is offered its thread's operations, once they have been checked. Those that it declines run at once.
class Deferrer {
 public:
  Deferrer() = default;
  Deferrer(const Deferrer&) = delete;
  Deferrer& operator=(const Deferrer&) = delete;
  virtual ~Deferrer() = default;

  virtual std::optional<Tensor> take_op(const OpCall& call, const OpProblem& problem, const Stream& stream) = 0;
  /// The result is row-major.
  virtual std::optional<Tensor> take_copy(const Tensor& from, DType dtype, const Stream& stream) = 0;
  virtual bool take_assignment(const Tensor& to, const Tensor& from) = 0;
  /// The storage is about to be written. If it `is_exposed`, that may also happen unseen at any later time.
  virtual void before_write(const Storage& storage, bool is_exposed) = 0;

  /// Null if there is none.
  static Deferrer* current();
};

/// Makes a deferrer, or none, the thread's current one while it exists.
class DeferrerScope {
 public:
  explicit DeferrerScope(Deferrer* deferrer);
  DeferrerScope(const DeferrerScope&) = delete;
  DeferrerScope& operator=(const DeferrerScope&) = delete;
  ~DeferrerScope();

 private:
  Deferrer* outer_;
};

/// Tells one buffer from another, without computing or exposing it. Null while the tensor is pending.
METALLOID_API const void* buffer_identity(const Tensor& tensor);

}  // namespace metalloid::tensor
