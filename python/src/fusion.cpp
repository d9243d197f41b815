// Fused calls. python/metalloid/_fuse.py has their public form.
#include "checked_ops.h"
#include "ordering.h"

#include <metalloid/fuse.hpp>

#include <nanobind/stl/vector.h>

namespace metalloid::python {
namespace {

using namespace nb::literals;

thread_local bool checks_ops = false;

nb::object run_fused(nb::handle body, const std::vector<Tensor>& arguments, nb::handle texts) {
  nb::object result;
  std::vector<std::string> sources;
  FusedCall call{arguments, [&] {
                   const nb::gil_scoped_acquire gil;
                   result = body();
                 }};
  if (!texts.is_none()) call.sources = &sources;
  call.inspect = [](const Op& op, const auto& inputs, const Attributes& attributes, const OpOptions& options) {
    const Checker* checker = active_checker();
    if (checker == nullptr) return;
    const nb::gil_scoped_acquire gil;
    check_op(op, inputs, attributes, options, *checker);
  };

  std::exception_ptr failure;
  const bool outer = std::exchange(checks_ops, true);
  // Kernels may be reading the arguments' memory even if the function has failed.
  run_in_order(arguments, [&] {
    try {
      metalloid::run_fused(call);
    } catch (...) {
      failure = std::current_exception();
    }
    checks_ops = outer;
  });
  if (failure) std::rethrow_exception(failure);
  for (const std::string& source : sources) texts.attr("append")(to_text(source));
  return result;
}

}  // namespace

bool fusion_checks_ops() { return checks_ops; }

void bind_fusion(nb::module_& module) {
  module.def("run_fused", &run_fused, "body"_a, "arguments"_a, "texts"_a.none());
}

}  // namespace metalloid::python
