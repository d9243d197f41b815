#include "cli/commands.h"
#include "cli/errors.h"
#include "cli/kernel_flags.h"
#include "cli/listing.h"
#include "cli/output_file.h"
#include "cli/worker.h"
#include "harness/text.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace metalloid::cli {
namespace {

/// Apple's compiler does the work for the target "metal", and in a build that has no other.
Device compiling_device(const CompileFlags& flags) {
  if (flags.target == "metal") return Device::open("metal");
  try {
    return Device::open("cpu");
  } catch (const DeviceError&) {
    if (!flags.target.empty() || !flags.emit.empty()) throw;
    return Device::open("metal");
  }
}

EmitOptions emit_options(const CompileFlags& flags, const Device& device) {
  const std::string default_target = flags.emit == "ptx" ? "cuda" : device.info().backend;
  EmitOptions options = {.target = flags.target.empty() ? default_target : flags.target,
                         .format = flags.emit == "llvm" ? EmitOptions::Format::llvm : EmitOptions::Format::assembly,
                         .constants = parse_constants(flags),
                         .threadgroup = parse_size("--threadgroup", flags.threadgroup)};
  if (flags.emit == "ptx" && options.target != "cuda" && !options.target.starts_with("sm_")) {
    refuse("--emit ptx needs --target cuda; the code of target {} is --emit asm", options.target);
  }
  return options;
}

/// Generates the code of a library's kernels, each as one step of the worker's job.
class Generator {
 public:
  Generator(const Worker& worker, const Library& library, const CompileFlags& flags)
      : worker_(&worker), library_(&library), flags_(&flags), options_(emit_options(flags, library.device())) {}

  void write(const std::string& kernel) const {
    OutputFile file(flags_->output);
    file.write(generate(kernel));
    file.commit();
  }

  void print(const std::vector<std::string>& kernels) const {
    Json list = Json::array();
    for (const std::string& kernel : kernels) {
      const std::string code = generate(kernel);
      flags_->json ? list.push_back({{"name", kernel}, {"code", code}}) : fmt::print("{}", code);
    }
    if (flags_->json) print_json({{"target", options_.target}, {"kernels", list}});
  }

  /// A file is sound even if some of its kernels cannot be generated until their constants are set.
  void check(const std::vector<std::string>& kernels) const {
    Json list = Json::array();
    std::size_t skipped = 0;
    for (const std::string& kernel : kernels) {
      list.push_back({{"name", kernel}});
      try {
        generate(kernel);
      } catch (const ArgumentError& error) {
        if (!flags_->kernel.empty() || std::string_view(error.what()).find("is not set") == std::string_view::npos)
          throw;
        list.back()["skipped"] = error.what();
        ++skipped;
        if (!flags_->json) fmt::print("skipped: {}\n", error.what());
      }
    }
    if (flags_->json) {
      print_json({{"target", options_.target}, {"kernels", list}});
    } else {
      fmt::print("{}: compiled {} for {}{}\n", flags_->file, count_of(kernels.size() - skipped, "kernel"),
                 options_.target, skipped == 0 ? "" : fmt::format(", and skipped {} for want of --constant", skipped));
    }
  }

 private:
  std::string generate(const std::string& kernel) const {
    worker_->step(fmt::format("compiling kernel '{}'", kernel), flags_->timeout);
    std::string code;
    if (options_.target == "metal" && flags_->emit.empty()) {
      library_->pipeline(kernel, options_.constants);
    } else {
      code = library_->emit(kernel, options_);
    }
    worker_->step("writing the code");
    return code;
  }

  const Worker* worker_;
  const Library* library_;
  const CompileFlags* flags_;
  EmitOptions options_;
};

int compile_in_worker(const Worker& worker, const CompileFlags& flags) {
  const Library library = compile_file(worker, compiling_device(flags), flags);
  const Generator generator(worker, library, flags);
  // An output file holds one module, so that other programs can read it.
  const bool one_kernel = !flags.kernel.empty() || !flags.output.empty();
  const std::vector kernels = one_kernel ? std::vector{choose_kernel(library, flags)} : library.kernel_names();

  if (flags.list) {
    worker.step("listing the kernels");
    flags.json ? print_json(listing_json(library, kernels)) : fmt::print("{}", listing_text(library, kernels));
  } else if (!flags.output.empty()) {
    generator.write(kernels.front());
  } else if (!flags.emit.empty()) {
    generator.print(kernels);
  } else {
    generator.check(kernels);
  }
  return 0;
}

}  // namespace

int compile_command(const CompileFlags& flags) {
  if (!flags.output.empty() && flags.emit.empty()) return write_library_command(flags);
  if (!flags.more_files.empty()) refuse("several files go only into a library file: give -o LIBRARY, and no --emit");
  return run_in_worker([&](const Worker& worker) { return compile_in_worker(worker, flags); });
}

}  // namespace metalloid::cli
