// The parts of the extension module. Each adds its classes and functions to it.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace metalloid::python {

namespace nb = nanobind;

void bind_errors();
void bind_devices(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_files(nb::module_& module);
void bind_metal_kernel(nb::module_& module);
void bind_shader(nb::module_& module);
void bind_checking(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_op_definitions(nb::module_& module);
void bind_profiler(nb::module_& module);
void bind_gradients(nb::module_& module);
void bind_fusion(nb::module_& module);
void bind_tuning(nb::module_& module);
void bind_llm(nb::module_& module);

/// An attribute of one of the package's own modules, such as "_arrays". It is never released.
nb::handle from_package(const char* module, const char* name);

/// Messages quote users' files, which need not be UTF-8.
nb::str to_text(std::string_view text);

/// Raises a Python exception of this type.
[[noreturn]] void fail(nb::handle type, const std::string& message);

/// Releases the GIL while it lives. Unlike nanobind's, it lets Python exit while a daemon thread is inside.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() { take_back(state_); }

 private:
  static void take_back(PyThreadState* state);

  PyThreadState* state_;
};

template <typename Function>
auto without_gil(const Function& function) {
  const ReleasedGil release;
  return function();
}

}  // namespace metalloid::python
