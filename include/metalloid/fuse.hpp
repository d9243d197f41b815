// Runs a function's element-wise ops, and a reduction after them, as one generated kernel.
#pragma once

#include <metalloid/export.hpp>
#include <metalloid/op.hpp>
#include <metalloid/tensor.hpp>

#include <concepts>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace metalloid {

/// One call of a fused function, with its types erased. `fuse` makes these, and so may a binding of another language.
struct FusedCall {
  /// Nothing but the library's own calls writes to these while `body` runs.
  std::vector<Tensor> arguments;
  std::function<void()> body;
  /// Gets the source of each generated kernel.
  std::vector<std::string>* sources = nullptr;
  /// Is shown each op that really runs, generated or not, just before it does.
  std::function<void(const Op&, const std::vector<OpInput>&, const Attributes&, const OpOptions&)> inspect = {};
};

METALLOID_API void run_fused(const FusedCall& call);

/// Takes and returns what its function does. The function runs on every call, so it may branch on values, and use
/// whatever it has captured.
template <typename Function>
class Fused {
 public:
  explicit Fused(Function function) : function_(std::move(function)) {}

  // A braced list is a vector of tensors.
  template <typename First = std::vector<Tensor>, typename... Rest>
    requires std::invocable<const Function&, const First&, const Rest&...>
  auto operator()(const First& first, const Rest&... rest) const {
    return run(nullptr, first, rest...);
  }
  auto operator()() const
    requires std::invocable<const Function&>
  {
    return run(nullptr);
  }

  /// Calls the function, and returns the MSL of each kernel that was generated for it, in order.
  template <typename First = std::vector<Tensor>, typename... Rest>
  std::vector<std::string> sources(const First& first, const Rest&... rest) const {
    std::vector<std::string> texts;
    run(&texts, first, rest...);
    return texts;
  }

 private:
  static void collect(std::vector<Tensor>& all, const Tensor& tensor) { all.push_back(tensor); }
  static void collect(std::vector<Tensor>& all, const std::vector<Tensor>& tensors) {
    all.insert(all.end(), tensors.begin(), tensors.end());
  }
  template <typename Other>
  static void collect(std::vector<Tensor>& /*all*/, const Other& /*other*/) {}

  template <typename... Arguments>
  auto run(std::vector<std::string>* texts, const Arguments&... arguments) const {
    using Result = std::decay_t<std::invoke_result_t<const Function&, const Arguments&...>>;
    FusedCall call{.arguments = {}, .body = {}, .sources = texts};
    (collect(call.arguments, arguments), ...);
    if constexpr (std::is_void_v<Result>) {
      call.body = [&] { function_(arguments...); };
      run_fused(call);
    } else {
      std::optional<Result> result;
      call.body = [&] { result.emplace(function_(arguments...)); };
      run_fused(call);
      return *std::move(result);
    }
  }

  Function function_;
};

template <typename Function>
Fused<Function> fuse(Function function) {
  return Fused<Function>(std::move(function));
}

}  // namespace metalloid
