#pragma once

#include <metalloid/buffer.hpp>
#include <metalloid/device.hpp>
#include <metalloid/dtype.hpp>
#include <metalloid/export.hpp>
#include <metalloid/scalar.hpp>
#include <metalloid/size.hpp>
#include <metalloid/stream.hpp>
#include <metalloid/tensor.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace metalloid {

namespace detail {
struct Access;
struct OpPlanState;
struct OpState;
}  // namespace detail

/// One input of an op: an array, a number in its place, or nothing.
template <typename Array>
class BasicOpInput {
 public:
  BasicOpInput() = default;
  // NOLINTBEGIN(google-explicit-constructor): `{x, 2.0, std::nullopt}` should read well
  BasicOpInput(std::nullopt_t) {}
  BasicOpInput(Array array) : array_(std::move(array)) {}
  BasicOpInput(std::optional<Array> array) : array_(std::move(array)) {}
  BasicOpInput(Scalar number) : number_(number) {}
  template <Element T>
  BasicOpInput(T number) : number_(number) {}
  // NOLINTEND(google-explicit-constructor)

  /// Each is null if the input is something else.
  const Array* array() const { return array_ ? &*array_ : nullptr; }
  const Scalar* number() const { return number_ ? &*number_ : nullptr; }

 private:
  std::optional<Array> array_;
  std::optional<Scalar> number_;
};

using OpInput = BasicOpInput<Tensor>;
/// The same with no memory: all that a plan depends on.
using OpInputLayout = BasicOpInput<Layout>;

/// What an op takes besides its inputs, such as an axis or an epsilon.
using Attribute = std::variant<bool, std::int64_t, double, std::string, DType, std::vector<std::int64_t>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// The choices that shape a variant's launch, such as "threadgroup".
using Settings = std::map<std::string, std::int64_t, std::less<>>;

struct OpOptions {
  /// Forces a variant. Otherwise the tuning database picks one, or else the op's own rule.
  std::optional<std::string> variant = {};
  /// Overrides those of the suggested launch. `OpPlan::choices` lists what each may be.
  Settings settings = {};
  /// Lets the op round float32 values to half, and compute with those. Sums are still kept in float.
  bool half_precision = false;
  /// Computes float64 with integers, as on Apple's GPUs, on any device.
  bool software_float64 = false;
  /// By default, the stream of the first tensor.
  StreamOrDevice stream = {};
};

/// How one op runs on one device, for inputs of given layouts. Kernels are compiled when it is first used.
class METALLOID_API OpPlan {
 public:
  struct Kernel {
    std::string name;
    Size3 groups;
    Size3 threadgroup;
  };

  Device device() const;
  const std::string& variant() const;
  const Settings& settings() const;
  /// The values that each setting may take.
  const std::map<std::string, std::vector<std::int64_t>, std::less<>>& choices() const;
  /// In order, and without the plain copies between them.
  std::vector<Kernel> kernels() const;
  /// Their strides are filled in, and leave no gaps.
  const std::vector<Layout>& outputs() const;
  /// What each run takes from the device's pool.
  std::size_t scratch_bytes() const;

  /// Queues the op on the caller's buffers: one for each input that is an array, and one for each output. A buffer
  /// starts at its lowest element, which is the first unless a stride is negative. An output may overlap an input.
  void encode(const Stream& stream, const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) const;
  /// The same, as launches of a graph, which keeps the scratch memory.
  void encode(Graph& graph, const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) const;

 private:
  friend struct detail::Access;
  OpPlan() = default;

  std::shared_ptr<const detail::OpPlanState> state_;
};

/// An op of the registry. <metalloid/ops.hpp> has a function for each built-in one, and <metalloid/op_definition.hpp>
/// adds others.
class METALLOID_API Op {
 public:
  /// Throws ArgumentError if there is none of that name.
  static Op find(std::string_view name);
  /// Sorted.
  static std::vector<std::string> names();

  const std::string& name() const;
  /// In the order of preference.
  std::vector<std::string> variants() const;
  /// Those that can run this call.
  std::vector<std::string> variants(const Device& device, const std::vector<OpInputLayout>& inputs,
                                    const Attributes& attributes = {}, const OpOptions& options = {}) const;

  /// Checks the call, and picks its variant and launch. `options.stream` is not used.
  OpPlan plan(const Device& device, const std::vector<OpInputLayout>& inputs, const Attributes& attributes = {},
              const OpOptions& options = {}) const;

  /// Queues the op, and returns new tensors.
  std::vector<Tensor> operator()(const std::vector<OpInput>& inputs, const Attributes& attributes = {},
                                 const OpOptions& options = {}) const;

 private:
  friend struct detail::Access;
  Op() = default;

  std::shared_ptr<detail::OpState> state_;
};

}  // namespace metalloid
