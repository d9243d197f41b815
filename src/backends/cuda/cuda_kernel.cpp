#include "backends/cuda/cuda_kernel.h"

#include "backends/variants.h"
#include "core/arithmetic.h"
#include "runtime/profiling.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

namespace metalloid::backends::cuda {
namespace {

using runtime::Binding;

constexpr std::size_t kParameterSpace = 4096;
constexpr std::size_t kDefaultSharedLimit = std::size_t{48} << 10;
constexpr std::uint64_t kMaxGridX = 0x7FFFFFFF;
constexpr std::uint32_t kMaxGridYZ = 0xFFFF;

struct Function {
  std::shared_ptr<OpaqueModule> module;
  FunctionHandle handle = nullptr;
  unsigned max_threads = 0;
  std::size_t static_shared_bytes = 0;
  /// What the code needs itself, beside its threadgroup arguments.
  unsigned dynamic_shared_bytes = 0;
  bool starts_early = false;
};

class Kernel final : public runtime::Kernel {
 public:
  Kernel(Context& owner, KernelCode code) : context(owner), code_(std::move(code)) {}

  const PipelineInfo& info() const override { return code_.module.info; }
  const std::string& name() const { return info().kernel.name; }
  const std::vector<compiler::Field>& address_factors() const { return code_.module.address_factors; }
  std::unique_ptr<runtime::Plan> create_plan() override;

  const Function& function(const compiler::Variant& wanted) {
    return functions_.find(wanted, [this](const compiler::Variant& variant) {
      return load(code_.generate(context.info.architecture, "", variant));
    });
  }

  Context& context;

 private:
  Function load(const compiler::Code& code) {
    const runtime::CompileSpan span("load", name());
    const Context::Scope scope(context);
    const Driver& driver = context.driver;

    std::array<char, 4096> log = {};
    std::array options = {kJitErrorLog, kJitErrorLogSize};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes a number in the place of a pointer
    std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
    ModuleHandle module = nullptr;
    const Result result =
        driver.cuModuleLoadDataEx(&module, code.bytes.c_str(), options.size(), options.data(), values.data());
    if (result == kErrorInvalidPtx) {
      throw DeviceError(
          fmt::format("{}: the driver refused the PTX of kernel '{}':\n{}", context.info.id, name(), log.data()));
    }
    const std::string action = fmt::format("loading kernel '{}'", name());
    context.check(result, action);

    Function function{.module = context.own(module, driver.cuModuleUnload)};
    context.check(driver.cuModuleGetFunction(&function.handle, module, code.entry.c_str()), action);
    const auto attribute = [&](int which) {
      int value = 0;
      context.check(driver.cuFuncGetAttribute(&value, which, function.handle), action);
      return static_cast<unsigned>(value);
    };
    function.max_threads = attribute(kFunctionMaxThreads);
    function.static_shared_bytes = attribute(kFunctionStaticSharedBytes);
    function.dynamic_shared_bytes = static_cast<unsigned>(code.scratch_bytes);
    function.starts_early = code.bytes.find("griddepcontrol.wait;") != std::string::npos;
    return function;
  }

  KernelCode code_;
  VariantTable<Function> functions_;
};

/// An upper bound, which holds wherever the parameter space starts.
std::size_t parameter_bytes(const std::vector<std::uint16_t>& value_sizes) {
  std::size_t total = sizeof(compiler::Geometry);
  for (const std::uint16_t size : value_sizes) {
    total += size == 0 ? sizeof(DevicePointer) : size + compiler::value_alignment(size);
  }
  return total;
}

// After its first update it allocates nothing, unless the launch needs other code or spills a value.
class Plan final : public LaunchPlan {
 public:
  explicit Plan(Kernel& kernel) : kernel_(kernel) {}

  void update(const runtime::LaunchRecord& launch) override {
    set_shape(launch);
    size_values(launch);
    find_alignment(launch);
    if (function_ == nullptr || wanted_ != selected_) {
      function_ = &kernel_.function(wanted_);
      selected_ = wanted_;
      shared_limit_ = kDefaultSharedLimit - function_->static_shared_bytes;
    }
    call.function = function_->handle;
    starts_early = function_->starts_early;
    call.shared_bytes =
        round_up(launch.threadgroup_bytes + function_->dynamic_shared_bytes, compiler::kSharedLineBytes);
    if (call.block_x > function_->max_threads) {
      throw ArgumentError(fmt::format("kernel '{}': a threadgroup of {} threads is over its limit of {} on {}",
                                      kernel_.name(), runtime::volume(launch.grid.group_size), function_->max_threads,
                                      kernel_.context.info.id));
    }
    if (call.shared_bytes > shared_limit_) raise_shared_limit();
    point_at_parameters(launch);
  }

 private:
  void set_shape(const runtime::LaunchRecord& launch) {
    const runtime::Grid& grid = launch.grid;
    geometry_ = geometry_of(grid);
    wanted_.group_size = grid.group_size;
    wanted_.whole_groups = whole_groups_of(grid) == grid.groups;
    wanted_.disjoint_inputs = launch.disjoint_inputs;
    wanted_.folded_grid = grid.groups.x > kMaxGridX || grid.groups.y > kMaxGridYZ || grid.groups.z > kMaxGridYZ;

    Size3 blocks = grid.groups;
    if (wanted_.folded_grid) {
      const std::uint64_t total = runtime::volume(grid.groups);
      const std::uint64_t rows = divide_up(total, kMaxGridX);
      blocks = {static_cast<std::uint32_t>(divide_up(total, rows)), static_cast<std::uint32_t>(rows), 1};
    }
    call.grid_x = blocks.x;
    call.grid_y = blocks.y;
    call.grid_z = blocks.z;
    call.block_x = static_cast<unsigned>(round_up(runtime::volume(grid.group_size), compiler::kSimdWidth));
  }

  /// Values travel as parameters, but for the largest ones when they do not all fit.
  void size_values(const runtime::LaunchRecord& launch) {
    const std::vector<ArgumentInfo>& arguments = kernel_.info().kernel.arguments;
    std::vector<std::uint16_t>& sizes = wanted_.value_sizes;
    sizes.resize(arguments.size());
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const Binding& binding = launch.bindings[i];
      sizes[i] = binding.kind == Binding::Kind::value ? value_size(arguments[i], binding.size) : 0;
    }
    while (parameter_bytes(sizes) > kParameterSpace) {
      std::uint16_t& largest = *std::max_element(sizes.begin(), sizes.end());
      if (largest == 0) {
        throw ArgumentError(fmt::format("kernel '{}' has {} arguments, more than fit in CUDA's {} bytes of parameters",
                                        kernel_.name(), sizes.size(), kParameterSpace));
      }
      largest = 0;
    }
  }

  void find_alignment(const runtime::LaunchRecord& launch) {
    wanted_.aligned_buffers = std::ranges::all_of(launch.bindings, [](const Binding& binding) {
      return binding.kind != Binding::Kind::buffer || device_pointer(binding.address) % 16 == 0;
    });
    wanted_.round_values.clear();
    for (const compiler::Field& field : kernel_.address_factors()) {
      const auto [argument, offset] = field;
      const Binding& binding = launch.bindings[argument];
      if (wanted_.value_sizes[argument] == 0 || offset >= binding.size) continue;
      const std::uint8_t zeros = low_zeros(static_cast<std::uint8_t>(std::as_bytes(std::span(binding.value))[offset]));
      if (zeros != 0) wanted_.round_values.emplace_back(field, zeros);
    }
  }

  void raise_shared_limit() {
    Context& context = kernel_.context;
    const Context::Scope scope(context);
    // Always to the most there is, so that no launch can lower it under another.
    const std::size_t most = context.info.max_threadgroup_memory - function_->static_shared_bytes;
    context.check(
        context.driver.cuFuncSetAttribute(call.function, kFunctionMaxDynamicSharedBytes, static_cast<int>(most)),
        "raising a kernel's shared memory");
    shared_limit_ = most;
  }

  void point_at_parameters(const runtime::LaunchRecord& launch) {
    const std::size_t count = launch.bindings.size();
    pointers_.resize(count + 1);
    spilled.clear();
    for (std::size_t i = 0; i < count; ++i) {
      const Binding& binding = launch.bindings[i];
      const void* parameter = static_cast<const void*>(&binding.address);
      if (binding.kind == Binding::Kind::threadgroup) {
        parameter = &binding.offset;
      } else if (binding.kind == Binding::Kind::value && wanted_.value_sizes[i] != 0) {
        parameter = binding.value.data();
      } else if (binding.kind == Binding::Kind::value) {
        spilled_addresses_.resize(count);
        spilled_addresses_[i] = spill(binding);
        parameter = &spilled_addresses_[i];
      }
      pointers_[i] = const_cast<void*>(parameter);  // NOLINT(cppcoreguidelines-pro-type-const-cast): only read
    }
    pointers_[count] = &geometry_;
    call.parameters = pointers_.data();
  }

  /// Uploads the value to a buffer that never changes, so that any stream or graph may use it.
  DevicePointer spill(const Binding& binding) {
    Context& context = kernel_.context;
    const auto bytes = std::as_bytes(std::span(binding.value));
    const DevicePointer address =
        device_pointer(spilled.emplace_back(Device::open(context.info.id).allocate(bytes.size())).address());
    const Context::Scope scope(context);
    StreamHandle stream = context.service_stream();
    context.check(context.driver.cuMemcpyHtoDAsync_v2(address, bytes.data(), bytes.size(), stream),
                  "uploading a value");
    context.check(context.driver.cuStreamSynchronize(stream), "uploading a value");
    return address;
  }

  Kernel& kernel_;
  compiler::Variant wanted_;
  compiler::Variant selected_;
  const Function* function_ = nullptr;
  std::size_t shared_limit_ = 0;
  compiler::Geometry geometry_ = {};
  std::vector<void*> pointers_;
  std::vector<DevicePointer> spilled_addresses_;
};

std::unique_ptr<runtime::Plan> Kernel::create_plan() { return std::make_unique<Plan>(*this); }

}  // namespace

std::shared_ptr<runtime::Kernel> make_kernel(Context& context, KernelCode code) {
  return std::make_shared<Kernel>(context, std::move(code));
}

}  // namespace metalloid::backends::cuda
