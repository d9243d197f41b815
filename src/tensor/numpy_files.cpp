// Tensors in .npy files, and in the zip archives of them that NumPy calls .npz.
#include "tensor/files.h"
#include "tensor/npy.h"
#include "tensor/storage.h"
#include "tensor/zip.h"

#include <fmt/format.h>

namespace metalloid {
namespace {

constexpr std::string_view kExtension = ".npy";

Tensor read_tensor(std::istream& file, const Stream& stream) {
  const npy::Array array = npy::read(file);
  if (!array.type.dtype) throw Error(fmt::format("no tensor can hold its data type, {:.200}", array.type.descr));
  return Tensor::from_bytes(array.data, {array.shape.begin(), array.shape.end()}, *array.type.dtype, stream);
}

std::string npy_bytes(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  return tensor::bytes_of(tensor, npy::header({npy::element_type(tensor.dtype()), {shape.begin(), shape.end()}, {}}));
}

}  // namespace

Tensor load_npy(const std::filesystem::path& path, const StreamOrDevice& where) {
  const Stream stream = tensor::stream_or_best(where);
  std::optional<Tensor> result;
  tensor::read_file(path, [&](std::istream& file) { result = read_tensor(file, stream); });
  return *result;
}

NamedTensors load_npz(const std::filesystem::path& path, const StreamOrDevice& where) {
  const Stream stream = tensor::stream_or_best(where);
  NamedTensors tensors;
  tensor::read_file(path, [&](std::istream& file) {
    zip::read(file, [&](std::string name, std::istream& contents) {
      // What archivers add when people pack a folder.
      if (name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store")) return;
      if (name.ends_with(kExtension)) name.resize(name.size() - kExtension.size());
      if (!tensors.emplace(name, read_tensor(contents, stream)).second) throw Error("another has the same name");
    });
  });
  return tensors;
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  tensor::write_file(path, [&](const runtime::WriteBytes& write) { write(npy_bytes(tensor)); });
}

void save_npz(const std::filesystem::path& path, const NamedTensors& tensors, bool compressed) {
  tensor::write_file(path, [&](const runtime::WriteBytes& write) {
    zip::Writer archive(write, compressed);
    for (const auto& [name, tensor] : tensors) archive.add(name + std::string(kExtension), npy_bytes(tensor));
    archive.finish();
  });
}

}  // namespace metalloid
