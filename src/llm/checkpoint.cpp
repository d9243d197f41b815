#include "llm/checkpoint.h"

#include "llm/settings.h"
#include "tensor/files.h"
#include "tensor/safetensors.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <set>

namespace metalloid::llm {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSingleFile = "model.safetensors";
constexpr const char* kIndexFile = "model.safetensors.index.json";
constexpr std::size_t kComparedBytes = std::size_t{1} << 20;

/// What a folder without safetensors, or without a config, seems to hold.
std::string other_format_in(const fs::path& folder) {
  std::set<std::string> extensions;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); !error && file != fs::directory_iterator(); file.increment(error)) {
    extensions.insert(file->path().extension().string());
  }
  if (extensions.contains(".safetensors")) return "";
  if (extensions.contains(".gguf")) return ", and GGUF files are not supported";
  for (const char* extension : {".bin", ".pt", ".pth"}) {
    if (extensions.contains(extension)) {
      return fmt::format(", and PyTorch's {} files are not supported: save the model as safetensors", extension);
    }
  }
  return "";
}

[[noreturn]] void refuse_as_lacking(const fs::path& folder, std::string_view file) {
  const std::string other = other_format_in(folder);
  refuse_folder(folder, fmt::format("it has no {}{}", file, other),
                other.empty() ? std::make_error_code(std::errc::no_such_file_or_directory) : std::error_code());
}

std::shared_ptr<std::span<std::byte>> map_file(const fs::path& path, std::size_t size) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) throw std::system_error(errno, std::generic_category());
  void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
  const int cause = errno;
  close(file);
  if (start == MAP_FAILED) throw std::system_error(cause, std::generic_category());
  const auto unmap = [](const std::span<std::byte>* mapped) {
    munmap(mapped->data(), mapped->size());
    delete mapped;
  };
  return {new std::span(static_cast<std::byte*>(start), size), unmap};
}

std::vector<Stored> map_tensors(const fs::path& path) {
  std::vector<Stored> tensors;
  tensor::read_file(path, [&](std::istream& file) {
    const tensor::SafetensorsHeader header = tensor::read_safetensors_header(file);
    const auto mapping = map_file(path, header.file_size);
    const std::byte* data = mapping->data() + header.data_start;
    for (const tensor::SafetensorsEntry& entry : header.entries) {
      tensors.push_back(
          {entry.name, entry.layout.shape, entry.layout.dtype, {data + entry.begin, data + entry.end}, mapping});
    }
  });
  return tensors;
}

/// Only the name is judged, as the files of a cached download are links to elsewhere.
bool stays_in_folder(const fs::path& name) {
  return !name.empty() && name.is_relative() && std::find(name.begin(), name.end(), "..") == name.end();
}

Checkpoint map_shards(const fs::path& folder) {
  const Settings index = Settings::read(folder / kIndexFile);
  const Settings places = index.object("weight_map");
  std::set<std::string> shards;
  for (const std::string& name : places.keys()) {
    const std::string shard = places.text(name).value_or("");
    if (!stays_in_folder(shard)) places.refuse(name, "it must name a file within the folder");
    shards.insert(shard);
  }
  if (shards.empty()) index.refuse("weight_map", "it must give the file of each tensor");

  Checkpoint checkpoint;
  for (const std::string& shard : shards) {
    for (const Stored& tensor : map_tensors(folder / shard)) {
      // Of two with one name, the index says which counts.
      if (!checkpoint.contains(tensor.name) || places.text(tensor.name) == shard) {
        checkpoint.insert_or_assign(tensor.name, tensor);
      }
    }
  }
  return checkpoint;
}

}  // namespace

void refuse_folder(const fs::path& folder, std::string_view cause, std::error_code code) {
  throw FileError(fmt::format("cannot load {}: {}", folder.string(), cause), code);
}

bool is_present(const fs::path& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

void check_folder(const fs::path& folder) {
  std::error_code error;
  if (!fs::is_directory(folder, error)) {
    if (error) refuse_folder(folder, error.message(), error);
    refuse_folder(folder, folder.extension() == ".gguf" ? "GGUF files are not supported"
                                                        : "a model is a folder, and this is a file");
  }
  if (is_present(folder / "adapter_config.json")) {
    refuse_folder(folder, "it has adapter_config.json, and adapters are not supported: merge it into its model");
  }
  if (!is_present(folder / "config.json")) refuse_as_lacking(folder, "config.json");
}

Checkpoint map_checkpoint(const fs::path& folder) {
  if (!is_present(folder / kSingleFile)) {
    if (is_present(folder / kIndexFile)) return map_shards(folder);
    refuse_as_lacking(folder, fmt::format("{} or {}", kSingleFile, kIndexFile));
  }
  Checkpoint checkpoint;
  for (const Stored& tensor : map_tensors(folder / kSingleFile)) checkpoint.emplace(tensor.name, tensor);
  return checkpoint;
}

void with_bytes(const Stored& tensor, std::size_t offset, std::size_t size,
                const std::function<void(std::span<const std::byte>)>& use) {
  const std::span<const std::byte> bytes = tensor.bytes.subspan(offset, size);
  const std::span<std::byte> file = *tensor.mapping;
#ifdef MADV_POPULATE_READ
  // One call costs much less than a fault every few pages.
  const auto start = static_cast<std::size_t>(bytes.data() - file.data());
  const std::size_t lead = start % static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  madvise(file.data() + start - lead, lead + size, MADV_POPULATE_READ);
#endif
  use(bytes);
  // All of the file, as the system also maps pages around those that are read.
  madvise(file.data(), file.size(), MADV_DONTNEED);
}

bool are_equal(const Stored& one, const Stored& other) {
  bool equal = one.shape == other.shape && one.dtype == other.dtype;
  for (std::size_t done = 0; equal && done < one.bytes.size(); done += kComparedBytes) {
    const std::size_t size = std::min(kComparedBytes, one.bytes.size() - done);
    with_bytes(one, done, size, [&](std::span<const std::byte> left) {
      with_bytes(other, done, size,
                 [&](std::span<const std::byte> right) { equal = std::memcmp(left.data(), right.data(), size) == 0; });
    });
  }
  return equal;
}

}  // namespace metalloid::llm
