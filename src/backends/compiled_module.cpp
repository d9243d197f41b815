#include "backends/compiled_module.h"

#include "backends/stored_kernels.h"
#include "backends/variants.h"
#include "runtime/cache.h"
#include "runtime/profiling.h"

#include <algorithm>
#include <mutex>

namespace metalloid::backends {
namespace {

using compiler::Purpose;
using runtime::CompileSpan;
using runtime::pack;
using runtime::unpack;

std::string key_of(const Source& source, const CompileOptions& options) {
  const std::vector<std::string> include_dirs(options.include_dirs.begin(), options.include_dirs.end());
  return runtime::cache_key("library", source.text, source.path.string(), include_dirs, options.defines, options.math,
                            options.dialect, options.tf32, options.debug);
}

/// What is at each of the paths now, as one digest. A relative path is looked up from the present directory.
std::string digest_of(SourceFiles& files, const std::vector<std::string>& paths) {
  runtime::Writer writer;
  for (const std::string& path : paths) {
    const std::string* text = files.read(path);
    writer(path, text == nullptr ? "absent" : runtime::digest(*text));
  }
  return runtime::digest(writer.bytes);
}

/// What most launches get: whole groups, separate and aligned buffers, round strides, and small `constant`
/// references and structs bound by value.
compiler::Variant usual_variant(const compiler::KernelModule& module, Size3 group_size) {
  compiler::Variant variant{
      .group_size = group_size, .whole_groups = true, .disjoint_inputs = true, .aligned_buffers = true};
  for (const ArgumentInfo& argument : module.info.kernel.arguments) {
    const bool is_one = argument.reference || argument.type.kind == TypeInfo::Kind::structure;
    const bool by_value = argument.space == AddressSpace::constant && is_one && argument.type.size <= 256;
    variant.value_sizes.push_back(by_value ? value_size(argument, argument.type.size) : 0);
  }
  for (const compiler::Field& field : module.address_factors) {
    if (variant.value_sizes[field.first] != 0) variant.round_values.emplace_back(field, low_zeros(0));
  }
  return variant;
}

/// The cached stages from a kernel's name on.
class CompiledModule : public runtime::Module {
 public:
  CompiledModule(KernelFactory make_kernel, Purpose purpose)
      : make_kernel_(std::move(make_kernel)), purpose_(purpose) {}

  std::shared_ptr<runtime::Kernel> kernel(const std::string& name, const ConstantBytes& constants) override {
    return make_kernel_(kernel_code(name, constants, purpose_));
  }

  std::string emit(const std::string& name, const ConstantBytes& constants, const EmitOptions& options) override {
    const auto output =
        options.format == EmitOptions::Format::llvm ? compiler::Output::llvm : compiler::Output::assembly;
    const KernelCode code = kernel_code(name, constants, Purpose::machine_code);
    const compiler::Variant variant =
        options.threadgroup ? usual_variant(code.module, *options.threadgroup) : compiler::Variant();
    const CompileSpan span("emit", name);
    return compiler::generate(code.module, options.target, variant, output).bytes;
  }

 private:
  /// Covers all that shapes the kernel, but for its name and constants.
  virtual const std::string& key(const std::string& name) const = 0;
  virtual compiler::KernelModule prepare(const std::string& name, const ConstantBytes& constants, Purpose purpose) = 0;

  KernelCode kernel_code(const std::string& name, const ConstantBytes& constants, Purpose purpose) {
    KernelCode code{.module = {}, .key = runtime::cache_key("kernel", key(name), name, constants, purpose)};
    compiler::KernelModule& module = code.module;
    runtime::fetch_cached(
        &CacheStatistics::kernels, code.key,
        [&](std::string_view entry) { return unpack(entry, module.info, module.bitcode, module.address_factors); },
        [&] {
          module = prepare(name, constants, purpose);
          return pack(module.info, module.bitcode, module.address_factors);
        });
    return code;
  }

  KernelFactory make_kernel_;
  Purpose purpose_;
};

class SourceModule final : public CompiledModule {
 public:
  // Which files a source includes is known only after parsing it. So its entry is found without them, lists them, and
  // is accepted only if they are unchanged. The keys of the later stages cover them.
  SourceModule(const Source& source, CompileOptions options, KernelFactory make_kernel, Purpose purpose)
      : CompiledModule(std::move(make_kernel), purpose), options_(std::move(options)) {
    const std::string source_key = key_of(source, options_);
    std::vector<std::string> paths;
    std::string included;
    runtime::fetch_cached(
        &CacheStatistics::libraries, source_key,
        [&](std::string_view entry) {
          files_ = std::make_shared<SourceFiles>(source);
          return unpack(entry, paths, included, info_) && digest_of(*files_, paths) == included;
        },
        [&] {
          files_ = std::make_shared<SourceFiles>(source);
          info_ = program().info();
          paths = files_->paths();
          included = digest_of(*files_, paths);
          return pack(paths, included, info_);
        });
    key_ = runtime::cache_key(source_key, included);
  }

  const LibraryInfo& info() const override { return info_; }

 private:
  const std::string& key(const std::string& /*name*/) const override { return key_; }

  compiler::KernelModule prepare(const std::string& name, const ConstantBytes& constants, Purpose purpose) override {
    compiler::Program& parsed = program();
    const CompileSpan span("instantiate", name);
    return parsed.kernel(name, constants, purpose);
  }

  compiler::Program& program() {
    const std::scoped_lock lock(mutex_);
    if (!program_) {
      const CompileSpan span("parse", files_->main().path.string());
      program_ = std::make_unique<compiler::Program>(files_, options_);
    }
    return *program_;
  }

  CompileOptions options_;
  std::shared_ptr<SourceFiles> files_;
  LibraryInfo info_;
  std::string key_;
  std::mutex mutex_;
  std::unique_ptr<compiler::Program> program_;
};

class StoredModule final : public CompiledModule {
 public:
  StoredModule(std::shared_ptr<runtime::LibraryFile> file, const runtime::StoredSource& source,
               KernelFactory make_kernel)
      : CompiledModule(std::move(make_kernel), Purpose::machine_code), kernels_(std::move(file), source) {}

  const LibraryInfo& info() const override { return kernels_.info(); }

 private:
  const std::string& key(const std::string& name) const override { return kernels_.checksum(name); }

  compiler::KernelModule prepare(const std::string& name, const ConstantBytes& constants,
                                 Purpose /*purpose*/) override {
    const CompileSpan span("specialize", name);
    return compiler::set_constants(kernels_.read(name), constants);
  }

  StoredKernels kernels_;
};

}  // namespace

compiler::Code KernelCode::generate(const std::string& target, const std::string& fingerprint,
                                    const compiler::Variant& variant) const {
  // These bindings stop the build when a field is added that the key or the entry would miss.
  const auto& [group_size, whole_groups, disjoint_inputs, folded_grid, value_sizes, aligned_buffers, round_values] =
      variant;
  const std::string code_key =
      runtime::cache_key("code", key, target, fingerprint, group_size, whole_groups, disjoint_inputs, folded_grid,
                         value_sizes, aligned_buffers, round_values);
  compiler::Code code;
  const auto stored = [&] {
    auto& [bytes, entry, scratch_bytes] = code;
    return std::tie(bytes, entry, scratch_bytes);
  };
  runtime::fetch_cached(
      &CacheStatistics::code, code_key,
      [&](std::string_view entry) {
        return std::apply([&](auto&... field) { return unpack(entry, field...); }, stored());
      },
      [&] {
        const CompileSpan span("generate", module.info.kernel.name);
        code = compiler::generate(module, target, variant, compiler::Output::executable);
        return std::apply([](const auto&... field) { return pack(field...); }, stored());
      });
  return code;
}

std::unique_ptr<runtime::Module> compile_module(const Source& source, const CompileOptions& options,
                                                KernelFactory make_kernel, Purpose purpose) {
  return std::make_unique<SourceModule>(source, options, std::move(make_kernel), purpose);
}

std::unique_ptr<runtime::Module> load_module(std::shared_ptr<runtime::LibraryFile> file,
                                             const runtime::StoredSource& source, KernelFactory make_kernel) {
  return std::make_unique<StoredModule>(std::move(file), source, std::move(make_kernel));
}

}  // namespace metalloid::backends
