#include "config.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <charconv>

namespace metalloid::triton {
namespace {

using Json = nlohmann::json;
using Message = Owner<api::Message, api::TRITONSERVER_MessageDelete>;

constexpr std::int64_t kDefaultMaxBytes = std::int64_t{256} << 20;
constexpr std::size_t kLongestParameter = 4096;

constexpr auto kTypes = std::to_array<ElementType>({
    {"TYPE_BOOL", api::DataType::boolean, METALLOID_DTYPE_BOOL},
    {"TYPE_UINT8", api::DataType::u8, METALLOID_DTYPE_UINT8},
    {"TYPE_UINT16", api::DataType::u16, METALLOID_DTYPE_UINT16},
    {"TYPE_UINT32", api::DataType::u32, METALLOID_DTYPE_UINT32},
    {"TYPE_UINT64", api::DataType::u64, METALLOID_DTYPE_UINT64},
    {"TYPE_INT8", api::DataType::i8, METALLOID_DTYPE_INT8},
    {"TYPE_INT16", api::DataType::i16, METALLOID_DTYPE_INT16},
    {"TYPE_INT32", api::DataType::i32, METALLOID_DTYPE_INT32},
    {"TYPE_INT64", api::DataType::i64, METALLOID_DTYPE_INT64},
    {"TYPE_FP16", api::DataType::f16, METALLOID_DTYPE_FLOAT16},
    {"TYPE_BF16", api::DataType::bf16, METALLOID_DTYPE_BFLOAT16},
    {"TYPE_FP32", api::DataType::f32, METALLOID_DTYPE_FLOAT32},
    {"TYPE_FP64", api::DataType::f64, METALLOID_DTYPE_FLOAT64},
    {"TYPE_STRING", api::DataType::bytes, METALLOID_DTYPE_NONE},
});

constexpr const char* kDecoderPorts = R"({
  "input": [
    {"name": "input_ids", "data_type": "TYPE_INT32", "dims": [-1]},
    {"name": "max_tokens", "data_type": "TYPE_INT32", "dims": [1], "optional": true},
    {"name": "temperature", "data_type": "TYPE_FP32", "dims": [1], "optional": true},
    {"name": "top_k", "data_type": "TYPE_INT32", "dims": [1], "optional": true},
    {"name": "top_p", "data_type": "TYPE_FP32", "dims": [1], "optional": true},
    {"name": "seed", "data_type": "TYPE_UINT64", "dims": [1], "optional": true},
    {"name": "stop_tokens", "data_type": "TYPE_INT32", "dims": [-1], "optional": true}
  ],
  "output": [
    {"name": "output_ids", "data_type": "TYPE_INT32", "dims": [-1]},
    {"name": "finish_reason", "data_type": "TYPE_STRING", "dims": [1]}
  ]
})";

Json read_json(api::Model* model) {
  const auto message = make<Message>(api::TRITONBACKEND_ModelConfig, model, api::kConfigVersion);
  const char* text = nullptr;
  const auto size = get<std::size_t>(api::TRITONSERVER_MessageSerializeToJson, message.get(), &text);
  return Json::parse(text, text + size);
}

std::vector<Port> read_ports(const Json& entries, bool batched) {
  std::vector<Port> ports;
  for (const Json& entry : entries) {
    const std::string name = entry.at("name");
    const auto* type = std::ranges::find(kTypes, entry.at("data_type").get<std::string>(), &ElementType::name);
    if (type == kTypes.end()) refuse("'{}' needs a data_type", name);
    // The server shows a backend the shape of `reshape`.
    Shape dims = entry.contains("reshape") ? entry["reshape"].at("shape") : entry.at("dims");
    if (batched) dims.insert(dims.begin(), -1);
    ports.push_back({name, *type, dims, entry.value("optional", false)});
  }
  return ports;
}

void complete_decoder(api::Model* model, Json& config) {
  const Json ports = Json::parse(kDecoderPorts);
  for (const auto& [side, entries] : ports.items()) {
    if (config[side].empty()) config[side] = entries;
  }
  config.emplace("model_transaction_policy", Json{{"decoupled", true}});
  const std::string text = config.dump();
  api::Message* message = nullptr;
  check(api::TRITONSERVER_MessageNewFromSerializedJson(&message, text.data(), text.size()));
  check(api::TRITONBACKEND_ModelSetConfig(model, api::kConfigVersion, Message(message).get()));
}

void check_decoder(const Config& config) {
  const Json all = Json::parse(kDecoderPorts);
  for (const auto& [side, ports] : {std::pair("input", &config.inputs), std::pair("output", &config.outputs)}) {
    const std::vector<Port> known = read_ports(all[side], config.max_batch_size > 0);
    for (const Port& port : *ports) {
      const auto found = find_port(known, port.name);
      if (!found) refuse("a decoder has no {} '{}'", side, port.name);
      if (const Port& wanted = known[*found]; port.type.name != wanted.type.name || !wanted.admits(port.dims)) {
        refuse("a decoder's '{}' is {} with the dims {}", port.name, wanted.type.name, wanted.dims);
      }
    }
    if (!find_port(*ports, known[0].name)) refuse("a decoder needs the {} '{}'", side, known[0].name);
  }
}

void check_tensors(const Config& config) {
  if (config.outputs.empty()) refuse("config.pbtxt names no output");
  if (config.inputs.empty() && config.max_batch_size > 0) refuse("a model with a max_batch_size needs an input");
  for (const auto* ports : {&config.inputs, &config.outputs}) {
    for (const Port& port : *ports) {
      if (port.type.dtype == METALLOID_DTYPE_NONE) refuse("'{}' is text, which no kernel or op takes", port.name);
      if (port.optional) refuse("'{}' is optional, which only a decoder's inputs can be", port.name);
    }
  }
}

}  // namespace

bool Port::admits(const Shape& shape) const {
  return std::ranges::equal(dims, shape, [](std::int64_t dim, std::int64_t got) { return dim == -1 || dim == got; });
}

std::size_t Port::bytes(const Shape& shape) const {
  std::size_t product = metalloid_dtype_size(type.dtype);
  for (const std::int64_t extent : shape) product *= static_cast<std::size_t>(extent);
  return product;
}

std::optional<std::size_t> find_port(std::span<const Port> ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) return std::nullopt;
  return found - ports.begin();
}

std::optional<std::string> Parameters::text(const std::string& key) {
  const auto found = values_.find(key);
  if (found == values_.end()) return std::nullopt;
  read_.insert(key);
  return found->second;
}

std::int64_t Parameters::integer(const std::string& key, std::int64_t fallback, std::int64_t least, std::int64_t most) {
  const auto given = text(key);
  if (!given) return fallback;
  std::int64_t value = 0;
  const char* end = given->data() + given->size();
  if (const auto [stop, error] = std::from_chars(given->data(), end, value);
      error != std::errc{} || stop != end || value < least || value > most) {
    refuse("the parameter '{}' must be an integer from {} to {}, but is '{}'", key, least, most, *given);
  }
  return value;
}

std::size_t Parameters::choice(const std::string& key, std::initializer_list<std::string_view> words) {
  const auto given = text(key);
  if (!given) return 0;
  const auto* found = std::ranges::find(words, *given);
  if (found == words.end()) refuse("the parameter '{}' must be one of {}, but is '{}'", key, words, *given);
  return found - words.begin();
}

std::map<std::string, std::string> Parameters::with_prefix(std::string_view prefix) {
  std::map<std::string, std::string> found;
  for (const auto& [key, value] : values_) {
    if (!key.starts_with(prefix)) continue;
    found[key.substr(prefix.size())] = value;
    read_.insert(key);
  }
  return found;
}

void Parameters::refuse_unread(std::string_view subject) const {
  for (const auto& [key, value] : values_) {
    // The server has parameters of its own.
    if (!read_.contains(key) && !key.starts_with("TRITON_"))
      refuse("the parameter '{}' means nothing to {}", key, subject);
  }
}

Value::Value(std::string name, const std::string& text) : name_(std::move(name)), text_(text) {
  const Json json = Json::parse(text, nullptr, false);
  if (json.is_boolean()) {
    value_.kind = METALLOID_VALUE_BOOL;
    value_.integer = json.get<bool>();
  } else if (json.is_number_integer()) {
    value_.integer = json;
    value_.kind = json.is_number_unsigned() && value_.integer < 0 ? METALLOID_VALUE_UINT : METALLOID_VALUE_INT;
  } else if (json.is_number() || text == "inf" || text == "-inf") {
    value_.kind = METALLOID_VALUE_FLOAT;
    value_.real = json.is_number() ? json.get<double>() : std::stod(text);
  } else if (json.is_array() && std::ranges::all_of(json, &Json::is_number_integer)) {
    value_.kind = METALLOID_VALUE_INTS;
    value_.count = json.get_to(integers_).size();
  } else if (json.is_array() && std::ranges::all_of(json, &Json::is_number)) {
    value_.kind = METALLOID_VALUE_FLOATS;
    value_.count = json.get_to(reals_).size();
  } else {
    value_.kind = METALLOID_VALUE_TEXT;
  }
}

metalloid_value Value::get() const {
  metalloid_value value = value_;
  value.name = name_.c_str();
  value.text = text_.c_str();
  value.integers = integers_.data();
  value.reals = reals_.data();
  return value;
}

metalloid_dtype parse_dtype(const std::string& name) {
  for (const ElementType& type : kTypes) {
    if (!name.empty() && name == metalloid_dtype_name(type.dtype)) return type.dtype;
  }
  refuse("expected a type such as float16 or int32, but got '{}'", name);
}

std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> parts(1);
  int depth = 0;
  for (const char c : text) {
    depth += (c == '(') - (c == ')');
    if (c == ',' && depth == 0) {
      parts.emplace_back();
    } else if (c != ' ' || !parts.back().empty()) {
      parts.back() += c;
    }
  }
  for (std::string& part : parts) part.erase(part.find_last_not_of(' ') + 1);
  return parts;
}

Config::Config(api::Model* model) {
  Json json = read_json(model);
  for (const auto& [key, value] : json["parameters"].items()) {
    std::string text = value.at("string_value");
    if (text.size() > kLongestParameter) refuse("the parameter '{}' is over {} bytes long", key, kLongestParameter);
    parameters.add(key, std::move(text));
  }
  max_bytes = parameters.integer("max_bytes", kDefaultMaxBytes, 1);

  api::Artifact where{};
  folder = get<const char*>(api::TRITONBACKEND_ModelRepository, model, &where);
  folder /= std::to_string(get<std::uint64_t>(api::TRITONBACKEND_ModelVersion, model));
  const std::string file = json.value("default_model_filename", "");
  if (parameters.has("op")) {
    kind = Kind::op;
  } else if (exists(folder / file / "config.json") && !exists(folder / file / "model.metal")) {
    kind = Kind::decoder;
    artifact = folder / file;
    if (get<bool>(api::TRITONBACKEND_ModelAutoCompleteConfig, model)) complete_decoder(model, json);
  } else {
    artifact = folder / (file.empty() ? "model.metal" : file);
    if (!is_regular_file(artifact)) {
      refuse("there is no file {}, nor a decoder's config.json, nor a parameter 'op'", artifact.string());
    }
  }

  max_batch_size = json.value("max_batch_size", 0);
  inputs = read_ports(json["input"], max_batch_size > 0);
  outputs = read_ports(json["output"], max_batch_size > 0);
  decoupled = json.value("/model_transaction_policy/decoupled"_json_pointer, false);
  kind == Kind::decoder ? check_decoder(*this) : check_tensors(*this);
}

std::uint64_t Config::check_size(std::string_view name, const Shape& shape, metalloid_dtype dtype) const {
  std::uint64_t bytes = metalloid_dtype_size(dtype);
  for (const std::int64_t extent : shape) {
    if (extent < 0) refuse("'{}' has a negative extent in its shape {}", name, shape);
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(extent, 1), &bytes) || bytes > max_bytes) {
      refuse("'{}' of the shape {} is over the model's max_bytes of {}", name, shape, max_bytes);
    }
  }
  return bytes;
}

}  // namespace metalloid::triton
