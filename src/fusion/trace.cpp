// Decides what is put off during a fused call, and when it runs.
//
// A node runs when its memory is needed, when something that it reads is about to change, or at the end of the call if
// the user still holds it. One that nobody holds by then is only ever a register of its consumers' kernels.
#include "fusion/fused_op.h"
#include "ops/call.h"
#include "ops/problem.h"
#include "ops/support/checks.h"
#include "tensor/copy.h"
#include "tensor/recording.h"
#include "tensor/storage.h"

#include <metalloid/fuse.hpp>

#include <algorithm>
#include <unordered_set>

namespace metalloid::fusion {
namespace {

using detail::Access;
using tensor::state_of;
using tensor::Storage;

// A longer chain is cut, as it would take long to compile.
constexpr std::size_t kMaxNodes = 64;
// Metal binds 31 buffers, and the kernels need up to four of their own.
constexpr std::size_t kMaxBuffers = 27;
// The walk must fit in the 4 KiB that a kernel gets by value.
constexpr std::size_t kMaxRank = 8;
// A longer chain is written out rather than computed a second time.
constexpr std::size_t kMaxRecomputedNodes = 8;

constexpr std::string_view kCastFile = "elementwise/functions.h";

bool fits_one_kernel(std::span<Node* const> roots) {
  const Graph graph(roots);
  return graph.nodes.size() <= kMaxNodes && graph.arrays.size() + roots.size() <= kMaxBuffers;
}

bool on_one_stream(const OpOptions& a, const OpOptions& b) {
  return Access::state(*a.stream.stream()) == Access::state(*b.stream.stream());
}

/// Whether `view` is all of an array of that layout, or that broadcast.
bool shows_all(const Tensor& view, const Layout& whole) {
  if (view.offset() != 0 || view.dtype() != whole.dtype || view.ndim() < whole.shape.size()) return false;
  const std::size_t added = view.ndim() - whole.shape.size();
  for (std::size_t axis = 0; axis < view.ndim(); ++axis) {
    const std::int64_t extent = view.shape()[axis];
    const std::int64_t stride = view.strides()[axis];
    const bool is_real = axis >= added && whole.shape[axis - added] != 1;
    const bool matches = is_real ? extent == whole.shape[axis - added] && stride == whole.strides[axis - added]
                                 : extent == 1 || stride == 0;
    if (!matches) return false;
  }
  return true;
}

bool can_hold(const Layout& layout) {
  return layout.dtype != DType::complex64 && layout.shape.size() <= kMaxRank && ops::product(layout.shape) != 0;
}

/// Whether the caller has left the choice of the kernel to the library.
bool is_plain(const tensor::OpCall& call) {
  const detail::OpState& op = *Access::state(call.op);
  const auto is_universal = [](const auto& setting) {
    return setting.first == ops::kWideSetting || setting.first == ops::kGpuSetting;
  };
  return !call.options.variant && std::ranges::all_of(call.options.settings, is_universal) &&
         op.builtin_variants != 0 && op.variants()->size() == op.builtin_variants;
}

/// The tensor's present values, in memory that only the library can write.
Tensor snapshot(const Tensor& tensor, const Stream& stream) {
  const auto [lowest, highest] = tensor::reach_of(tensor.layout());
  const std::int64_t span = highest - lowest + 1;
  if (span > 2 * tensor.size()) return tensor::dense_copy(tensor, tensor.dtype(), stream);
  const Tensor memory =
      tensor::make_tensor(state_of(tensor).storage, {{span}, tensor.dtype(), {1}}, tensor.offset() + lowest);
  return tensor::make_tensor(state_of(tensor::dense_copy(memory, tensor.dtype(), stream)).storage, tensor.layout(),
                             -lowest);
}

ops::ScalarCall conversion(const Layout& from, DType to) {
  return {{}, {{.input = 0, .layout = from, .conversions = {to}}}, to, to};
}

}  // namespace

class Trace final : public tensor::Deferrer, public std::enable_shared_from_this<Trace> {
 public:
  explicit Trace(const FusedCall& call) : call_(&call) {
    for (const Tensor& argument : call.arguments) trusted_.insert(state_of(argument).storage.get());
  }

  std::optional<Tensor> take_op(const tensor::OpCall& call, const OpProblem& problem, const Stream& stream) override {
    const std::scoped_lock lock(mutex_);
    OpOptions options = call.options;
    options.stream = stream;
    std::optional<Tensor> result = is_plain(call) ? fuse_op(call, problem, options) : std::nullopt;
    if (!result) inspect(call.op, call.inputs, call.attributes, options);
    return result;
  }

  std::optional<Tensor> take_copy(const Tensor& from, DType dtype, const Stream& stream) override {
    const std::scoped_lock lock(mutex_);
    const Layout layout{from.shape(), dtype, tensor::row_major(from.shape())};
    if (from.device() != stream.device() || !can_hold(from.layout()) || !can_hold(layout)) return std::nullopt;
    const OpOptions options{.stream = stream};
    if (dtype == from.dtype() && !producer_of(from, options)) return std::nullopt;
    return pending_tensor(make_node(conversion(from.layout(), dtype), kCastFile, {from}, layout, options));
  }

  bool take_assignment(const Tensor& to, const Tensor& from) override {
    const std::scoped_lock lock(mutex_);
    const OpOptions options{.stream = to.stream()};
    const std::shared_ptr<Node> old = producer_of(to, options);
    if (!old || to.shape() != old->layout.shape || from.ndim() > to.ndim() || from.device() != to.device() ||
        !can_hold(from.layout())) {
      return false;
    }
    const std::shared_ptr<Node> node =
        make_node(conversion(from.layout(), to.dtype()), kCastFile, {from}, old->layout, options);
    // The source may have needed the old values in memory.
    if (old->result) return false;
    node->storage = std::exchange(old->storage, {});
    state_of(to).storage->wait_for(node);
    return true;
  }

  void before_write(const Storage& storage, bool is_exposed) override {
    const std::scoped_lock lock(mutex_);
    // Memory that others can reach may be that of another storage too.
    const bool is_shared = storage.is_exposed();
    if (is_shared || read_.contains(&storage)) compute_all();
    if (is_exposed && (is_shared || trusted_.contains(&storage))) trusted_.clear();
  }

  void compute(Node& node) {
    const std::scoped_lock lock(mutex_);
    if (node.result) return;
    shorten(node);
    write_out({&node});
  }

  /// Writes out all that the user holds. Those that lie alike share a kernel.
  void compute_all() {
    const std::scoped_lock lock(mutex_);
    std::vector<std::shared_ptr<Node>> held;
    for (const std::weak_ptr<Node>& each : nodes_) {
      if (auto node = each.lock(); node && !node->storage.expired()) held.push_back(std::move(node));
    }
    for (auto first = held.begin(); first != held.end(); ++first) {
      if ((*first)->result) continue;
      shorten(**first);
      std::vector<Node*> roots = {first->get()};
      for (const std::shared_ptr<Node>& node : std::span(first + 1, held.end())) {
        if (node->result || !is_alike(*node, **first)) continue;
        roots.push_back(node.get());
        if (fits_one_kernel(roots)) continue;
        roots.pop_back();
        break;
      }
      write_out(roots);
    }
    nodes_.clear();
    read_.clear();
  }

  /// A node that is still pending, because its kernel failed, tries again when it is read.
  void end() {
    const std::scoped_lock lock(mutex_);
    call_ = nullptr;
  }

 private:
  static bool is_alike(const Node& a, const Node& b) {
    return a.layout.shape == b.layout.shape && a.layout.strides == b.layout.strides &&
           on_one_stream(a.options, b.options);
  }

  std::optional<Tensor> fuse_op(const tensor::OpCall& call, const OpProblem& problem, const OpOptions& options) {
    const auto is_array = [](const OpInput& input) { return input.array() != nullptr; };
    if (problem.outputs.size() != 1 || !can_hold(problem.outputs[0]) || std::ranges::none_of(call.inputs, is_array)) {
      return std::nullopt;
    }
    const Layout& output = problem.outputs[0];
    if (const auto* function = ops::find_elementwise(Access::state(call.op)->definition)) {
      return pending_tensor(make_node(ops::resolve(*function, problem), function->file, call.inputs, output, options));
    }
    if (problem.op == "cast" && can_hold(problem.input(0))) {
      return pending_tensor(
          make_node(conversion(problem.input(0), output.dtype), kCastFile, call.inputs, output, options));
    }
    std::optional<Reducer> reducer = reducer_for(problem);
    if (!reducer || !can_hold(problem.input(0))) return std::nullopt;
    const std::shared_ptr<Node> node = producer_of(*call.inputs[0].array(), options);
    if (!node) return std::nullopt;
    shorten(*node);
    return launch({node.get()}, std::move(reducer), reduction_attributes(problem), options)[0];
  }

  /// The node of this trace whose values the tensor shows, if it is pending.
  std::shared_ptr<Node> producer_of(const Tensor& tensor, const OpOptions& options) const {
    auto node = std::static_pointer_cast<Node>(state_of(tensor).storage->pending());
    const bool is_usable =
        node && node->trace.get() == this && shows_all(tensor, node->layout) && on_one_stream(node->options, options);
    return is_usable ? node : nullptr;
  }

  Node::Source source_for(const Tensor& tensor, const OpOptions& options) {
    if (std::shared_ptr<Node> node = producer_of(tensor, options)) {
      if (node->was_inlined && Graph(std::array{node.get()}).nodes.size() > kMaxRecomputedNodes) compute(*node);
      return node;
    }
    Storage& storage = *state_of(tensor).storage;
    storage.buffer();
    if (storage.is_exposed() && !trusted_.contains(&storage)) return snapshot(tensor, *options.stream.stream());
    read_.insert(&storage);
    return tensor;
  }

  std::shared_ptr<Node> make_node(ops::ScalarCall call, std::string_view file, const std::vector<OpInput>& inputs,
                                  const Layout& layout, const OpOptions& options) {
    auto node = std::make_shared<Node>();
    node->trace = shared_from_this();
    node->file = file;
    node->layout = layout;
    node->options = options;
    for (const ops::ScalarCall::Argument& argument : call.arguments) {
      Node::Source& source = node->sources.emplace_back();
      if (!argument.input) continue;
      const Tensor& input = *inputs[*argument.input].array();
      const bool is_reshaped = argument.layout.shape != input.shape();
      source = source_for(
          is_reshaped ? tensor::make_tensor(state_of(input).storage, argument.layout, input.offset()) : input, options);
    }
    node->call = std::move(call);
    shorten(*node);
    if (nodes_.size() == nodes_.capacity()) std::erase_if(nodes_, [](const auto& each) { return each.expired(); });
    nodes_.push_back(node);
    return node;
  }

  static Tensor pending_tensor(const std::shared_ptr<Node>& node) {
    auto storage = std::make_shared<Storage>(node, *node->options.stream.stream());
    node->storage = storage;
    return tensor::make_tensor(std::move(storage), node->layout, 0);
  }

  /// Writes out as many of the node's sources as it takes for the rest to fit in one kernel.
  void shorten(Node& node) {
    for (const Node::Source& source : node.sources) {
      if (fits_one_kernel(std::array{&node})) return;
      if (const auto* producer = std::get_if<std::shared_ptr<Node>>(&source)) compute(**producer);
    }
  }

  void write_out(const std::vector<Node*>& roots) {
    const Node& first = *roots.front();
    const std::vector<Tensor> results = launch(roots, {}, elementwise_attributes(first.layout), first.options);
    for (std::size_t i = 0; i < roots.size(); ++i) {
      Node& node = *roots[i];
      std::shared_ptr<Storage> storage = node.storage.lock();
      if (storage) storage->adopt(*state_of(results[i]).storage);
      node.result = storage ? tensor::make_tensor(storage, node.layout, 0) : results[i];
      node.sources.clear();
      if (storage) read_.insert(storage.get());
    }
  }

  std::vector<Tensor> launch(const std::vector<Node*>& roots, std::optional<Reducer> reducer,
                             const Attributes& attributes, OpOptions options) {
    const tensor::DeferrerScope no_deferrer(nullptr);
    const tensor::Recorder hidden;
    const Graph graph(roots);
    for (Node* node : graph.nodes) {
      node->was_inlined = true;
      // Neither changes a result, so what one op asks for serves all.
      options.settings.insert(node->options.settings.begin(), node->options.settings.end());
      options.software_float64 = options.software_float64 || node->options.software_float64;
    }
    const auto [program, inputs] = program_of(graph, roots, std::move(reducer));
    if (call_ != nullptr && call_->sources != nullptr) {
      call_->sources->push_back(source_of(program, options.stream.stream()->device(), inputs, attributes, options));
    }
    const Op op = op_for(program);
    inspect(op, inputs, attributes, options);
    return op(inputs, attributes, options);
  }

  void inspect(const Op& op, const std::vector<OpInput>& inputs, const Attributes& attributes,
               const OpOptions& options) {
    if (call_ == nullptr || !call_->inspect) return;
    const tensor::DeferrerScope no_deferrer(nullptr);
    const tensor::Recorder hidden;
    call_->inspect(op, inputs, attributes, options);
  }

  /// Another thread may read a pending tensor.
  std::recursive_mutex mutex_;
  const FusedCall* call_;
  /// Those that may be pending, oldest first.
  std::vector<std::weak_ptr<Node>> nodes_;
  /// What they may read. A stale address only makes them run early.
  std::unordered_set<const Storage*> read_;
  /// The arguments' memory is read in place, even if another library owns it.
  std::unordered_set<const Storage*> trusted_;
};

void Node::compute() { trace->compute(*this); }

}  // namespace metalloid::fusion

namespace metalloid {

void run_fused(const FusedCall& call) {
  if (auto* outer = static_cast<fusion::Trace*>(tensor::Deferrer::current())) {
    // The ops of a fused function inside another join the outer one's kernels.
    if (call.sources == nullptr) return call.body();
    outer->compute_all();
  }
  const auto trace = std::make_shared<fusion::Trace>(call);
  std::exception_ptr failure;
  const auto attempt = [&](const std::function<void()>& work) {
    try {
      work();
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  };
  const tensor::DeferrerScope scope(trace.get());
  attempt(call.body);
  // Tensors can outlive a function that throws.
  attempt([&] { trace->compute_all(); });
  trace->end();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace metalloid
