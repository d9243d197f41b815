// How an op or a variant is added to the registry. The built-in ones are written in the same way.
#pragma once

#include <metalloid/export.hpp>
#include <metalloid/library.hpp>
#include <metalloid/op.hpp>
#include <metalloid/source.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

namespace metalloid {

namespace detail {
struct PlannerState;
}  // namespace detail

/// One call of an op, described.
struct METALLOID_API OpProblem {
  std::string op;
  Device device;
  /// One for each that the op declares, or for each of a list. Their strides are filled in.
  std::vector<OpInputLayout> inputs;
  /// With the defaults filled in.
  Attributes attributes;
  /// What `OpDefinition::infer` returned. It is empty during that call.
  std::vector<Layout> outputs;
  bool half_precision = false;
  bool software_float64 = false;
  /// Whether to shape the launch for a GPU. With the setting "gpu", the CPU and the checker run that form too.
  bool for_gpu = false;

  /// An input that is an array.
  const Layout& input(std::size_t index) const;
  bool has_input(std::size_t index) const;

  // Attributes. One that is missing, or of another type, is refused.

  bool has(std::string_view name) const;
  bool flag(std::string_view name) const;
  std::int64_t integer(std::string_view name) const;
  /// An integer serves as well.
  double number(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  DType dtype(std::string_view name) const;
  /// A lone integer counts as a list of one.
  std::vector<std::int64_t> integers(std::string_view name) const;

  /// Throws ArgumentError: "OP: REASON".
  [[noreturn]] void refuse(std::string_view reason) const;
};

/// Elements of an input, of an output or of scratch memory, while a plan is made. No stride is negative.
class METALLOID_API Operand {
 public:
  const Layout& layout() const { return layout_; }
  DType dtype() const { return layout_.dtype; }
  const Shape& shape() const { return layout_.shape; }
  const Strides& strides() const { return layout_.strides; }
  std::int64_t size() const;
  bool is_contiguous() const;
  /// The largest power of two, up to 16, that divides the address of the first element.
  std::size_t alignment() const;

  /// Other elements of the same memory, from `offset` elements after the first. Empty strides are row-major.
  Operand view(Shape shape, Strides strides = {}, std::int64_t offset = 0) const;
  /// The bytes from the first element on, as a row-major array of another type.
  Operand view(Shape shape, DType dtype) const;

 private:
  friend struct detail::PlannerState;
  Operand() = default;

  Layout layout_;
  /// Which memory it lies in, where, and how that memory is aligned.
  std::size_t slot_ = 0;
  std::size_t byte_offset_ = 0;
  std::size_t slot_alignment_ = 0;
};

/// Up to 4 KiB that a kernel gets by value.
struct Bytes {
  std::vector<std::byte> data;

  template <typename T>
    requires(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>)
  static Bytes of(const T& value) {
    const auto bytes = std::as_bytes(std::span(&value, 1));
    return {{bytes.begin(), bytes.end()}};
  }
};

/// One launch of a plan.
struct KernelStep {
  Source source;
  std::string kernel;
  /// By buffer index. An operand is bound from its first element to its last.
  std::vector<std::variant<Operand, Bytes>> arguments;
  Size3 groups;
  Size3 threadgroup;
  CompileOptions options = {};
  Constants constants = {};
};

/// Collects a variant's steps. They run in order, and must write every element of the outputs.
class METALLOID_API Planner {
 public:
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;
  ~Planner() = default;

  const OpProblem& problem() const;

  /// The value that the caller or the tuning database gave this setting, or else `suggested`. Every one of `choices`
  /// must give the right result.
  std::int64_t setting(std::string_view name, std::int64_t suggested, std::vector<std::int64_t> choices);

  /// It must not be written. One with a negative stride is copied first, so use the strides of the result.
  Operand input(std::size_t index);
  Operand output(std::size_t index);
  /// Row-major, and undefined at first.
  Operand scratch(Shape shape, DType dtype);
  /// The operand itself if it is row-major and of that type, and else such a copy of it.
  Operand contiguous(const Operand& operand, std::optional<DType> dtype = {});

  /// `from` is broadcast and converted, as by `Tensor::copy_from`. The two must not overlap.
  void copy(const Operand& to, const Operand& from);
  void fill(const Operand& to, Scalar value);
  void launch(KernelStep step);
  /// Appends the steps of another op, and returns its outputs. They are `outputs` if those are given, and else scratch.
  std::vector<Operand> call(std::string_view op, const std::vector<BasicOpInput<Operand>>& inputs,
                            const Attributes& attributes = {}, const std::vector<Operand>& outputs = {});

 private:
  friend struct detail::PlannerState;
  friend struct detail::Access;
  explicit Planner(detail::PlannerState& state) : state_(&state) {}

  detail::PlannerState* state_;
};

/// One way to run an op. Its functions may be called on any thread, and their results are cached.
struct OpVariant {
  std::string name;
  /// It is not called if all the outputs are empty.
  std::function<void(Planner&)> plan;
  /// Whether it can run the call at all. By default it can run any.
  std::function<bool(const OpProblem&)> supports = {};
  /// The op's rule takes the first variant that supports and suits a call, or else the last that supports it. By
  /// default it suits any.
  std::function<bool(const OpProblem&)> suits = {};
};

struct OpDefinition {
  struct Input {
    enum class Kind : std::uint8_t {
      array,
      optional_array,
      array_or_number,
      /// Any number of arrays, from one. Only the last input can be a list.
      list,
    };

    std::string name;
    Kind kind = Kind::array;
  };

  std::string name;
  std::vector<Input> inputs;
  /// The attributes that a call may give, each with its default if it has one.
  std::map<std::string, std::optional<Attribute>, std::less<>> attributes;
  /// Refuses a bad call, or gives its outputs. Their strides, if there are any, must leave no gaps.
  std::function<std::vector<Layout>(const OpProblem&)> infer;
  /// In the order of preference.
  std::vector<OpVariant> variants;
};

/// Throws ArgumentError if the name is taken.
METALLOID_API Op register_op(OpDefinition definition);
/// The new variant is preferred to those that the op has. It replaces one of its name, unless that is built in.
METALLOID_API void register_variant(std::string_view op, OpVariant variant);

}  // namespace metalloid
