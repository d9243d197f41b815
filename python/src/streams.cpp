#include "streams.h"

#include "exchange.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <pthread.h>

#include <atomic>
#include <charconv>
#include <map>

namespace metalloid::python {
namespace {

using namespace nb::literals;

struct Registry {
  std::optional<Device> cpu;
  std::map<int, Device> cuda;
  /// By the device's ordinal and the stream's handle.
  std::map<std::pair<int, void*>, Stream> streams;
  /// Those that calls have used.
  std::vector<Device> used;
  std::atomic<bool> has_cpu_streams = false;
  bool forked = false;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

/// Without this, a child would wait for ever on threads that it does not have.
void note_use(const Device& device) {
  Registry& known = registry();
  if (known.forked) {
    fail(from_package("_errors", "DeviceError"),
         "Metalloid cannot run in a process that was forked after it was used; "
         "use multiprocessing's start method 'spawn' or 'forkserver'");
  }
  if (std::find(known.used.begin(), known.used.end(), device) == known.used.end()) known.used.push_back(device);
}

Device open(const std::string& id) {
  return without_gil([&] { return Device::open(id); });
}

void* torch_stream_handle(int ordinal) {
  static nb::handle is_initialized;
  static nb::handle get_handle;
  if (!get_handle.is_valid()) {
    const nb::handle torch = loaded_torch();
    if (!torch.is_valid()) return nullptr;
    if (!is_initialized.is_valid()) is_initialized = nb::getattr(torch.attr("cuda"), "is_initialized").release();
    if (!is_initialized().is(Py_True)) return nullptr;
    get_handle = from_package("_torch", "stream_handle_getter")().release();
  }
  return PyLong_AsVoidPtr(get_handle(ordinal).ptr());
}

Stream wrapped_stream(const Device& device, void* handle) {
  if (auto stream = known_stream(device, handle)) return *stream;
  return registry().streams.emplace(std::pair(cuda_ordinal(device), handle), device.wrap_stream(handle)).first->second;
}

void synchronize(const Stream& stream) {
  without_gil([&] { stream.synchronize(); });
  release_returned();
}

}  // namespace

bool is_cuda(const Device& device) { return device.info().backend == "cuda"; }

int cuda_ordinal(const Device& device) {
  const std::string_view digits = std::string_view(device.info().id).substr(std::size("cuda"));
  int ordinal = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), ordinal);
  return ordinal;
}

const Device& cuda_device(int ordinal) {
  auto& devices = registry().cuda;
  const auto found = devices.find(ordinal);
  if (found != devices.end()) return found->second;
  return devices.emplace(ordinal, open("cuda:" + std::to_string(ordinal))).first->second;
}

const Device& cpu_device() {
  std::optional<Device>& cpu = registry().cpu;
  if (!cpu) cpu = Device::open("cpu");
  return *cpu;
}

Stream current_stream(const Device& device) {
  note_use(device);
  return is_cuda(device) ? wrapped_stream(device, torch_stream_handle(cuda_ordinal(device))) : device.stream();
}

std::optional<Stream> known_stream(const Device& device, void* handle) {
  const auto& streams = registry().streams;
  const auto found = streams.find({cuda_ordinal(device), handle});
  return found == streams.end() ? std::nullopt : std::optional(found->second);
}

Device to_device(nb::handle value, const Name& name) {
  if (nb::isinstance<Device>(value)) return nb::cast<Device>(value);
  const nb::handle torch = loaded_torch();
  if (!nb::isinstance<nb::str>(value) && !(torch.is_valid() && nb::isinstance(value, torch.attr("device")))) {
    wrong_type(name, "a device or its name", value);
  }
  const std::string id = to_str(nb::str(value), name);
  try {
    return id == "cpu" || id == "cpu:0" ? cpu_device() : open(id);
  } catch (const ArgumentError& error) {
    fail(PyExc_ValueError, name.str() + ": " + error.what());
  }
}

Stream to_stream(nb::handle value, const Name& name) {
  if (nb::isinstance<Stream>(value)) {
    auto stream = nb::cast<Stream>(value);
    note_use(stream.device());
    return stream;
  }
  if (!nb::hasattr(value, "cuda_stream")) return current_stream(to_device(value, name));
  const Device device = to_device(value.attr("device"), name);
  note_use(device);
  return wrapped_stream(device, reinterpret_cast<void*>(to_integer(value.attr("cuda_stream"), name)));
}

void order_after(const Stream& waiter, const Stream& other) {
  // The CPU's streams have no handles to tell them apart, but few programs make a second one.
  const bool same =
      waiter.native_handle() == other.native_handle() && (!registry().has_cpu_streams || is_cuda(waiter.device()));
  if (!same) waiter.wait(other.record());
}

nb::handle loaded_torch() {
  static nb::handle torch;
  static const nb::handle key = nb::str("torch").release();
  if (!torch.is_valid()) {
    const nb::handle module = PyDict_GetItem(PyImport_GetModuleDict(), key.ptr());
    // `compile` is defined late, so a module that another thread is still importing does not count.
    if (module.is_valid() && nb::hasattr(module, "compile")) torch = module.inc_ref();
  }
  return torch;
}

void check_same_device(const Tensor& tensor, const Name& name, const Device& device, const Name& first) {
  if (tensor.device() == device) return;
  fail(PyExc_ValueError, name.str() + " is on the device " + tensor.device().info().id + ", but " + first.str() +
                             " is on " + device.info().id + "; metalloid.tensor(array, device) moves an array");
}

void bind_devices(nb::module_& module) {
  pthread_atfork(nullptr, nullptr, [] { registry().forked = !registry().used.empty(); });

  nb::class_<Device>(module, "Device", "A GPU or the CPU.")
      .def(
          "__init__", [](Device* self, nb::handle id) { new (self) Device(to_device(id, "id")); }, "id"_a)
      .def_prop_ro("id", [](const Device& self) { return self.info().id; })
      .def_prop_ro("backend", [](const Device& self) { return self.info().backend; })
      .def_prop_ro("name", [](const Device& self) { return self.info().name; })
      .def_prop_ro("architecture", [](const Device& self) { return self.info().architecture; })
      .def_prop_ro("compute_units", [](const Device& self) { return self.info().compute_units; })
      .def_prop_ro("memory", [](const Device& self) { return self.info().memory; })
      .def_prop_ro("memory_in_use",
                   [](const Device& self) {
                     release_returned();
                     return without_gil([&] { return self.pool_usage().in_use; });
                   })
      .def("create_stream",
           [](const Device& self) {
             if (self == cpu_device()) registry().has_cpu_streams = true;
             return self.create_stream();
           })
      .def("synchronize", [](const Device& self) { synchronize(current_stream(self)); })
      .def(
          "__eq__",
          [](const Device& self, nb::handle other) {
            if (nb::isinstance<Device>(other)) return self == nb::cast<Device>(other);
            return nb::isinstance<nb::str>(other) && other.equal(to_text(self.info().id));
          },
          "other"_a.none())
      .def("__hash__", [](const Device& self) { return nb::hash(to_text(self.info().id)); })
      .def("__reduce__",
           [](const Device& self) { return nb::make_tuple(nb::type<Device>(), nb::make_tuple(self.info().id)); })
      .def("__str__", [](const Device& self) { return self.info().id; })
      .def("__repr__", [](const Device& self) { return "Device('" + self.info().id + "')"; });

  nb::class_<Stream>(module, "Stream", "An ordered queue of work.")
      .def_prop_ro("device", &Stream::device)
      .def("synchronize", &synchronize);

  module.def("devices", &Device::all, nb::call_guard<ReleasedGil>(), "The devices present, best first.");
  module.def("best_device", &Device::best, nb::call_guard<ReleasedGil>());
  module.def(
      "synchronize",
      [](nb::handle device) {
        const auto devices = device.is_none() ? registry().used : std::vector{to_device(device, "device")};
        for (const Device& each : devices) synchronize(current_stream(each));
      },
      "device"_a = nb::none(), "Waits for the current stream of a device, or of every device that has been used.");
}

}  // namespace metalloid::python
