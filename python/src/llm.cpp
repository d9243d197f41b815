// The decoder, on ids. The package's `llm` module adds batches, text and downloads.

#include "ordering.h"

#include <metalloid/llm.hpp>

#include <nanobind/stl/filesystem.h>

#include <array>
#include <chrono>
#include <future>

namespace metalloid::python {
namespace {

void refuse_if_forked(const Device& device) { current_stream(device); }

std::int32_t to_int32(nb::handle value, const Name& name) {
  return static_cast<std::int32_t>(to_integer(value, name, INT32_MIN, INT32_MAX));
}

float to_float(nb::handle value, const Name& name) { return to_element(value, DType::float32, name).as<float>(); }

std::vector<llm::Token> to_tokens(nb::handle value, const Name& name) {
  std::vector<llm::Token> tokens;
  for (const nb::handle item : to_items(value, name)) tokens.push_back(to_int32(item, name.item(tokens.size())));
  return tokens;
}

llm::Request to_request(const nb::dict& fields) {
  llm::Request request;
  request.prompt = to_tokens(fields["prompt"], "prompt");
  request.max_tokens = to_integer(fields["max_tokens"], "max_tokens", 0);
  request.temperature = to_float(fields["temperature"], "temperature");
  request.top_k = to_int32(fields["top_k"], "top_k");
  request.top_p = to_float(fields["top_p"], "top_p");
  request.seed = to_element(fields["seed"], DType::uint64, "seed").as<std::uint64_t>();
  request.stop_tokens = to_tokens(fields["stop_tokens"], "stop_tokens");
  return request;
}

llm::Model load(const std::filesystem::path& folder, const nb::dict& fields) {
  llm::LoadOptions options;
  const Device device = fields["device"].is_none() ? without_gil(Device::best) : to_device(fields["device"], "device");
  refuse_if_forked(device);
  options.device = device;
  if (!fields["dtype"].is_none()) options.dtype = to_dtype(fields["dtype"], "dtype");
  if (!fields["bits"].is_none()) options.bits = to_int32(fields["bits"], "bits");
  options.group_size = to_int32(fields["group_size"], "group_size");
  return without_gil([&] { return llm::Model::load(folder, options); });
}

nb::dict describe(const llm::Model& model) {
  const llm::ModelInfo& info = model.info();
  nb::list stop_tokens;
  for (const llm::Token token : info.stop_tokens) stop_tokens.append(token);
  nb::dict fields;
  fields["device"] = nb::cast(model.device());
  fields["architecture"] = to_text(info.architecture);
  fields["dtype"] = to_python(info.dtype);
  fields["bits"] = info.bits;
  fields["vocabulary"] = info.vocabulary;
  fields["context"] = info.context;
  fields["stop_tokens"] = stop_tokens;
  fields["weight_bytes"] = info.weight_bytes;
  return fields;
}

/// To Python, an id outside the vocabulary is a bad value, just as one outside int32 is.
template <typename Work>
auto with_checked_tokens(const llm::Model& model, const Work& work) {
  refuse_if_forked(model.device());
  try {
    return without_gil(work);
  } catch (const IndexError& error) {
    fail(from_package("_errors", "RangeError"), error.what());
  }
}

llm::Generation start(const llm::Model& model, const nb::list& fields, nb::handle cache) {
  std::vector<llm::Request> requests;
  for (const nb::handle each : fields) requests.push_back(to_request(nb::borrow<nb::dict>(each)));
  std::optional<llm::Cache> kept;
  if (!cache.is_none()) {
    if (!nb::isinstance<llm::Cache>(cache)) wrong_type("cache", "a metalloid.llm.Cache", cache);
    kept = nb::cast<llm::Cache>(cache);
  }
  return with_checked_tokens(model, [&] { return model.start(requests, kept); });
}

Tensor logits(const llm::Model& model, nb::handle ids) {
  const std::vector<llm::Token> tokens = to_tokens(ids, "prompt");
  const Tensor result = with_checked_tokens(model, [&] { return model.logits(tokens); });
  return in_order(result, [&] { return Tensor(result); });
}

/// Reading a prompt can take minutes, and only Python's main thread sees Ctrl-C. So another thread does the waiting.
std::optional<llm::Generation::Output> next_or_interrupt(const llm::Generation& generation) {
  constexpr std::chrono::milliseconds kPoll(20);
  auto output = std::async(std::launch::async, [&] { return generation.next(); });
  while (without_gil([&] { return output.wait_for(kPoll); }) != std::future_status::ready) {
    if (PyErr_CheckSignals() == 0) continue;
    without_gil([&] {
      generation.cancel();
      output.wait();
    });
    throw nb::python_error();
  }
  return output.get();
}

nb::object next(const llm::Generation& generation, bool is_first) {
  const auto output = is_first ? next_or_interrupt(generation) : without_gil([&] { return generation.next(); });
  if (!output) return nb::none();
  return nb::make_tuple(output->sequence, output->token);
}

nb::object finish(const llm::Generation& generation, std::size_t sequence) {
  static constexpr std::array kNames = {"stop_token", "max_tokens", "context", "cancelled"};
  const auto reason = without_gil([&] { return generation.finish(sequence); });
  if (!reason) return nb::none();
  return to_text(kNames.at(static_cast<std::size_t>(*reason)));
}

nb::tuple statistics(const llm::Generation& generation) {
  const auto counts = without_gil([&] { return generation.statistics(); });
  return nb::make_tuple(counts.prompt_tokens, counts.reused_tokens, counts.generated_tokens, counts.prompt_time.count(),
                        counts.decode_time.count());
}

}  // namespace

void bind_llm(nb::module_& module) {
  using Unlocked = nb::call_guard<ReleasedGil>;
  nb::class_<llm::Cache>(module, "Cache",
                         "Keeps a generation's keys and values. The next skips the tokens that it starts with.")
      .def(nb::init<>())
      .def_prop_ro(
          "nbytes", [](const llm::Cache& cache) { return without_gil([&] { return cache.bytes(); }); },
          "The device memory that it holds.");

  nb::class_<llm::Generation>(module, "Generation")
      .def("next", next)
      .def("cancel_all", nb::overload_cast<>(&llm::Generation::cancel, nb::const_), Unlocked())
      .def("cancel", nb::overload_cast<std::size_t>(&llm::Generation::cancel, nb::const_), Unlocked())
      .def("finish", finish)
      .def("statistics", statistics);

  nb::class_<llm::Model>(module, "Decoder")
      .def_static("load", load)
      .def("describe", describe)
      .def("start", start, nb::arg(), nb::arg().none())
      .def("logits", logits, nb::arg().none());
}

}  // namespace metalloid::python
