// The files of a model's folder, and the tensors in them.
#pragma once

#include <metalloid/tensor.hpp>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

namespace metalloid::llm {

/// Throws FileError.
[[noreturn]] void refuse_folder(const std::filesystem::path& folder, std::string_view cause, std::error_code code = {});

/// A link counts even if it leads nowhere, so that reading it reports the fault.
bool is_present(const std::filesystem::path& path);

/// Throws FileError unless this is a folder with a config, and says what it is instead.
void check_folder(const std::filesystem::path& folder);

/// A tensor in a mapped file.
struct Stored {
  std::string name;
  Shape shape;
  DType dtype;
  /// They need not be aligned.
  std::span<const std::byte> bytes;
  /// The whole file.
  std::shared_ptr<std::span<std::byte>> mapping;
};

/// By name.
using Checkpoint = std::map<std::string, Stored>;

/// Maps model.safetensors, or else the files that its index names. It reads only their headers.
Checkpoint map_checkpoint(const std::filesystem::path& folder);

/// Lends `use` a part of a tensor, whose pages then leave the process's memory.
void with_bytes(const Stored& tensor, std::size_t offset, std::size_t size,
                const std::function<void(std::span<const std::byte>)>& use);

/// In shape, type and bytes.
bool are_equal(const Stored& one, const Stored& other);

}  // namespace metalloid::llm
