// Gradients of flat lists of tensors. python/metalloid/_gradients.py has the trees, and the signatures.
#include "ordering.h"
#include "recording.h"

#include <metalloid/autograd.hpp>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <numeric>

namespace metalloid::python {
namespace {

using Results = std::pair<Tensors, Tensors>;

/// From a thread that has released the GIL.
template <typename... Arguments>
Tensors call_back(nb::handle function, const Arguments&... arguments) {
  const nb::gil_scoped_acquire acquire;
  return nb::cast<Tensors>(function(nb::cast(arguments, nb::rv_policy::copy)...));
}

Results differentiate(const Tensors& arrays, const std::function<Results()>& work) {
  Results results;
  run_in_order(arrays, [&] {
    results = work();
    // The backward pass may read any memory that the caller has shared with NumPy.
    for (const Tensor& gradient : results.second) {
      if (!is_cuda(gradient.device())) gradient.synchronize();
    }
  });
  return results;
}

Results value_and_gradients(nb::handle function, const Tensors& primals) {
  std::vector<std::size_t> all(primals.size());
  std::iota(all.begin(), all.end(), 0);
  const auto both = value_and_grad([&](const Tensors& watched) { return call_back(function, watched); }, all);
  return differentiate(primals, [&] { return both(primals); });
}

Results outputs_and_products(nb::handle function, const Tensors& primals, const Tensors& cotangents) {
  Tensors arrays = primals;
  arrays.insert(arrays.end(), cotangents.begin(), cotangents.end());
  return differentiate(arrays, [&] {
    return vjp([&](const Tensors& watched) { return call_back(function, watched); }, primals, cotangents);
  });
}

/// `forward` is called only during this call. The tape keeps `rule`.
Tensors call_custom_function(nb::handle forward, nb::handle rule, const Tensors& inputs) {
  const std::shared_ptr<PyObject> kept(rule.inc_ref().ptr(), [](PyObject* object) {
    const nb::gil_scoped_acquire acquire;
    Py_DECREF(object);
  });
  const CustomFunction function =
      custom_function([forward](const Tensors& arguments) { return call_back(forward, arguments); },
                      [kept](const Tensors& primals, const Tensors& cotangents, const Tensors& outputs) {
                        return call_back(kept.get(), primals, cotangents, outputs);
                      });
  Tensors outputs;
  run_in_order(inputs, [&] { outputs = function(inputs); });
  return outputs;
}

}  // namespace

void bind_gradients(nb::module_& module) {
  module.def("is_recording", &Recorder::is_listening);
  module.def("value_and_grad", &value_and_gradients);
  module.def("vjp", &outputs_and_products);
  module.def("stop_gradient", &stop_gradient);
  module.def("call_custom_function", &call_custom_function);
}

}  // namespace metalloid::python
