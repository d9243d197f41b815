// Takes the place of all that needs our own compiler, in a build for Metal alone.
#include "backends/cpu/cpu_backend.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/tensor_maps.h"

#include <metalloid/check.hpp>
#include <metalloid/library_file.hpp>

namespace metalloid {
namespace {

constexpr const char* kReason = "this build of Metalloid is for Metal alone, and has no LLVM";

[[noreturn]] void refuse(const std::string& action) { throw DeviceError("cannot " + action + ": " + kReason); }

}  // namespace

backends::Discovery backends::cpu::discover() { return {.devices = {}, .missing = {{"cpu", kReason}}}; }
backends::Discovery backends::cuda::discover() { return {.devices = {}, .missing = {{"cuda", kReason}}}; }

bool backends::cuda::is_hopper(const Device& /*device*/) { return false; }
TensorMap backends::cuda::box_map(const Buffer& /*memory*/, const Layout& /*layout*/, const Shape& /*box*/) {
  refuse("make a tensor map");
}
TensorMap backends::cuda::window_map(const Buffer& /*memory*/, const Layout& /*layout*/, const Windows& /*windows*/) {
  refuse("make a tensor map");
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is the header's
Checker::Checker(CheckOptions /*options*/) { refuse("check kernels"); }
Device Checker::device() const { refuse("check kernels"); }
std::vector<Finding> Checker::findings() const { refuse("check kernels"); }
std::vector<Finding> Checker::take_findings() const { refuse("check kernels"); }

LibraryBuilder::LibraryBuilder() { refuse("write a library file"); }

std::vector<Diagnostic> LibraryBuilder::add(const Source& /*source*/, const CompileOptions& /*options*/,
                                            const Progress& /*progress*/) const {
  refuse("write a library file");
}

void LibraryBuilder::write(const std::filesystem::path& /*path*/) const { refuse("write a library file"); }

}  // namespace metalloid
