#include "bindings.h"
#include "exchange.h"

#include <metalloid/version.hpp>

#include <chrono>
#include <memory>
#include <thread>
#include <tuple>

namespace metalloid::python {

nb::handle from_package(const char* module, const char* name) {
  return nb::getattr(nb::module_::import_((std::string("metalloid.") + module).c_str()), name).release();
}

// While Python exits, it ends a thread that asks for the GIL by unwinding its stack, which would abort the process in
// our frames. So that thread sleeps for ever, as it does by itself from Python 3.14 on. Inlined into a destructor,
// which cannot throw, this might lose its clean-up.
[[gnu::noinline]] void ReleasedGil::take_back(PyThreadState* state) {
  const auto sleep_for_ever = [](PyThreadState* /*unused*/) {
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  };
  std::unique_ptr<PyThreadState, decltype(sleep_for_ever)> unless_it_returns(state, sleep_for_ever);
  PyEval_RestoreThread(state);
  std::ignore = unless_it_returns.release();
}

nb::str to_text(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

void fail(nb::handle type, const std::string& message) {
  PyErr_SetObject(type.ptr(), to_text(message).ptr());
  throw nb::python_error();
}

}  // namespace metalloid::python

NB_MODULE(_core, module) {
  using namespace metalloid::python;
  // Devices live for ever, and so do the objects that stand for them.
  nb::set_leak_warnings(false);
  module.attr("__version__") = to_text(metalloid::version());
  start_exchange();
  bind_errors();
  bind_devices(module);
  bind_tensor(module);
  bind_files(module);
  bind_metal_kernel(module);
  bind_shader(module);
  bind_checking(module);
  bind_fusion(module);
  bind_tuning(module);
  bind_ops(module);
  bind_op_definitions(module);
  bind_profiler(module);
  bind_gradients(module);
  bind_llm(module);
}
