// A safetensors file is the length of a JSON header, that header, and the tensors' bytes with no gaps.
#include "tensor/safetensors.h"

#include "tensor/files.h"
#include "tensor/layout.h"
#include "tensor/storage.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

namespace metalloid {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kLengthSize = 8;
constexpr std::uint64_t kMaxHeaderSize = 100'000'000;
constexpr int kMaxDepth = 16;
constexpr std::size_t kChunkSize = std::size_t{8} << 20;
constexpr const char* kMetadata = "__metadata__";

// In the order of DType.
constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"BOOL", "I8", "U8", "I16", "U16", "I32", "U32", "I64", "U64", "F16", "BF16", "F32", "F64", "C64"});

using Entry = tensor::SafetensorsEntry;

std::string read_header(std::istream& file, std::uint64_t file_size) {
  if (file_size < kLengthSize) throw Error("it is truncated within its header");
  const std::string start = tensor::read_at(file, 0, kLengthSize);
  if (start == "version ") throw Error("it is a Git LFS pointer, not the file itself: run `git lfs pull`");
  std::uint64_t size = 0;
  std::memcpy(&size, start.data(), kLengthSize);
  if (size > kMaxHeaderSize) {
    throw Error(
        fmt::format("it is not a safetensors file: its header claims {} bytes, over the limit of 100 MB", size));
  }
  if (size > file_size - kLengthSize) throw Error("it is truncated within its header");
  return tensor::read_at(file, kLengthSize, size);
}

Json parse_header(const std::string& text) {
  tensor::check_json_depth(text, "its header");
  // The parser takes a null for the end.
  const Json header = text.find('\0') == std::string::npos ? Json::parse(text, nullptr, false) : Json();
  if (!header.is_object()) throw Error("its header is damaged: it is not a JSON object");
  return header;
}

std::vector<std::int64_t> numbers_of(const std::string& name, const Json& description, const char* key) {
  const auto is_count = [](const Json& value) { return value.is_number_unsigned() && value.get<std::int64_t>() >= 0; };
  const auto list = description.find(key);
  if (list == description.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_count)) {
    throw Error(fmt::format("tensor '{}': its {} must be a list of integers from 0 to 2^63 - 1", name, key));
  }
  return list->get<std::vector<std::int64_t>>();
}

Entry parse_entry(const std::string& name, const Json& description) {
  const auto type = description.find("dtype");
  if (type == description.end() || !type->is_string()) throw Error(fmt::format("tensor '{}' has no dtype", name));
  const auto& type_name = type->get_ref<const std::string&>();
  const auto index = static_cast<std::size_t>(std::ranges::find(kTypeNames, type_name) - kTypeNames.begin());
  if (index == kTypeNames.size()) {
    throw Error(fmt::format("tensor '{}' has the dtype {:.40}, which is not supported", name, type_name));
  }
  const Layout layout{numbers_of(name, description, "shape"), static_cast<DType>(index)};
  const std::int64_t bytes = tensor::checked_size(fmt::format("tensor '{}'", name), layout.shape, layout.dtype) *
                             static_cast<std::int64_t>(size_of(layout.dtype));
  const std::vector<std::int64_t> offsets = numbers_of(name, description, "data_offsets");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
    throw Error(fmt::format("tensor '{}': its data_offsets do not span the {} bytes that shape {} of {} needs", name,
                            bytes, tensor::tuple_text(layout.shape), type_name));
  }
  return {name, layout, static_cast<std::uint64_t>(offsets[0]), static_cast<std::uint64_t>(offsets[1])};
}

std::map<std::string, std::string> parse_metadata(const Json& metadata) {
  if (metadata.is_null()) return {};
  const auto is_text = [](const Json& value) { return value.is_string(); };
  if (!metadata.is_object() || !std::all_of(metadata.begin(), metadata.end(), is_text)) {
    throw Error("its __metadata__ must map text to text");
  }
  return metadata.get<std::map<std::string, std::string>>();
}

/// Puts the entries in the order of their data.
void check_coverage(std::vector<Entry>& entries, std::uint64_t data_size) {
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  std::uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      throw Error(fmt::format("tensor '{}' starts at byte {} of the data, but those before it end at {}", entry.name,
                              entry.begin, end));
    }
    end = entry.end;
  }
  if (end != data_size) {
    throw Error(fmt::format("it {}: its tensors need {} bytes of data, but there are {}",
                            end > data_size ? "is truncated" : "goes on too long", end, data_size));
  }
}

Tensor read_tensor(std::istream& file, std::uint64_t start, const Layout& layout, const Stream& stream) {
  Tensor result = Tensor::empty(layout.shape, layout.dtype, stream);
  const Buffer memory = tensor::memory_of(result);
  for (std::size_t done = 0; done < memory.size(); done += kChunkSize) {
    stream.write(memory.slice(done), tensor::read_at(file, start + done, std::min(kChunkSize, memory.size() - done)));
  }
  return result;
}

std::string header_text(const Json& header) {
  try {
    std::string text = header.dump();
    text.append((kLengthSize - (text.size() % kLengthSize)) % kLengthSize, ' ');
    if (text.size() > kMaxHeaderSize) throw Error("its header would be over the limit of 100 MB");
    return text;
  } catch (const Json::type_error&) {
    throw Error("a name or the metadata is not UTF-8");
  }
}

}  // namespace

void tensor::check_json_depth(std::string_view text, std::string_view what) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kMaxDepth) {
      throw Error(fmt::format("{} is nested deeper than the limit of {}", what, kMaxDepth));
    }
  }
}

tensor::SafetensorsHeader tensor::read_safetensors_header(std::istream& file) {
  const std::uint64_t file_size = size_of_file(file);
  const std::string text = read_header(file, file_size);
  const Json json = parse_header(text);
  SafetensorsHeader header{.data_start = kLengthSize + text.size(), .file_size = file_size};
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (item.key() == kMetadata) {
      header.metadata = parse_metadata(*item);
    } else {
      header.entries.push_back(parse_entry(item.key(), *item));
    }
  }
  check_coverage(header.entries, file_size - header.data_start);
  return header;
}

Safetensors load_safetensors(const std::filesystem::path& path, const StreamOrDevice& where) {
  const Stream stream = tensor::stream_or_best(where);
  Safetensors contents;
  tensor::read_file(path, [&](std::istream& file) {
    const tensor::SafetensorsHeader header = tensor::read_safetensors_header(file);
    contents.metadata = header.metadata;
    for (const Entry& entry : header.entries) {
      contents.tensors.emplace(entry.name, read_tensor(file, header.data_start + entry.begin, entry.layout, stream));
    }
  });
  return contents;
}

void save_safetensors(const std::filesystem::path& path, const Safetensors& contents) {
  // With the widest types first, every tensor is aligned for a reader that maps the file.
  std::vector<std::pair<std::string, Tensor>> order;
  for (const std::size_t size : {8, 4, 2, 1}) {
    std::ranges::copy_if(contents.tensors, std::back_inserter(order),
                         [&](const auto& entry) { return size_of(entry.second.dtype()) == size; });
  }

  tensor::write_file(path, [&](const runtime::WriteBytes& write) {
    Json header = Json::object();
    if (!contents.metadata.empty()) header[kMetadata] = contents.metadata;
    std::uint64_t end = 0;
    for (const auto& [name, tensor] : order) {
      if (name == kMetadata) throw Error("a tensor cannot be named __metadata__");
      header[name] = {{"dtype", kTypeNames.at(static_cast<std::size_t>(tensor.dtype()))},
                      {"shape", tensor.shape()},
                      {"data_offsets", {end, end + tensor.nbytes()}}};
      end += tensor.nbytes();
    }
    const std::string text = header_text(header);
    write({reinterpret_cast<const char*>(Scalar(std::uint64_t{text.size()}).bytes().data()), kLengthSize});
    write(text);
    for (const auto& entry : order) write(tensor::bytes_of(entry.second));
  });
}

}  // namespace metalloid
