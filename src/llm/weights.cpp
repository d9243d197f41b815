// Copies a checkpoint to the device, a band of rows at a time, so that little is ever held twice.
#include "llm/weights.h"

#include "core/arithmetic.h"
#include "llm/inventory.h"
#include "llm/panels.h"
#include "tensor/layout.h"
#include "tensor/storage.h"

#include <metalloid/ops/quantize.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace metalloid::llm {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr std::size_t kBandsInModel = 64;
constexpr std::size_t kLeastBand = std::size_t{1} << 20;
constexpr std::size_t kMostBand = std::size_t{64} << 20;

void check_options(const LoadOptions& options) {
  const DType dtype = options.dtype.value_or(DType::float32);
  if (dtype != DType::float32 && dtype != DType::float16 && dtype != DType::bfloat16) {
    throw ArgumentError(fmt::format("load: dtype must be float32, float16 or bfloat16, not {}", to_string(dtype)));
  }
  if (options.bits != 0 && options.bits != 4 && options.bits != 8) {
    throw ArgumentError(fmt::format("load: bits must be 4 or 8, not {}", options.bits));
  }
  if (options.bits != 0 && options.group_size != 32 && options.group_size != 64 && options.group_size != 128) {
    throw ArgumentError(fmt::format("load: group_size must be 32, 64 or 128, not {}", options.group_size));
  }
}

struct MatrixLayout {
  Layout values;
  /// Of the scales, and of the offsets.
  std::optional<Layout> groups = {};
  std::optional<Layout> bias = {};
};

MatrixLayout layout_of(const MatrixSource& source, DType dtype) {
  const auto rows = static_cast<std::int64_t>(round_up<std::size_t>(source.rows, kPanelRows));
  MatrixLayout layout{.values = {{rows, source.columns}, dtype}};
  if (source.format.bits != 0) {
    layout.values = {{rows, source.format.words(source.columns)}, DType::uint32};
    layout.groups = {{rows, source.columns / source.format.group_size}, dtype};
  }
  if (source.modules.front().bias != nullptr) layout.bias = {{source.rows}, dtype};
  return layout;
}

std::size_t room_for(const Layout& layout) {
  return round_up(tensor::checked_size("load", layout.shape, layout.dtype) * size_of(layout.dtype), kAlignment);
}

std::size_t room_for(const Inventory& inventory, const Config& config) {
  std::size_t bytes = config.rotations.size() * room_for({{config.head_size / 2}, DType::float32});
  const auto add_norm = [&](const Stored* norm) {
    if (norm != nullptr) bytes += room_for({norm->shape, DType::float32});
  };
  const auto add_matrix = [&](const MatrixSource* source) {
    const MatrixLayout layout = layout_of(*source, inventory.dtype);
    bytes += room_for(layout.values);
    if (layout.groups) bytes += 2 * room_for(*layout.groups);
    if (layout.bias) bytes += room_for(*layout.bias);
  };
  add_matrix(&inventory.embedding);
  for (const LayerSource& layer : inventory.layers) {
    std::ranges::for_each(std::array{&layer.attention_in, &layer.attention_out, &layer.gate, &layer.up, &layer.down},
                          add_matrix);
    std::ranges::for_each(std::array{layer.attention_norm, layer.query_norm, layer.key_norm, layer.attention_out_norm,
                                     layer.mlp_norm, layer.mlp_out_norm},
                          add_norm);
  }
  add_norm(inventory.final_norm);
  if (inventory.head) add_matrix(&*inventory.head);
  return bytes;
}

/// One allocation holds a whole model, as the pool would round each of many up by as much as an eighth.
Buffer allocate_weights(const std::filesystem::path& folder, const Device& device, std::size_t bytes) {
  try {
    return device.allocate(bytes);
  } catch (const OutOfMemoryError&) {
    const auto gigabytes = [](std::size_t size) { return static_cast<double>(size) / 1e9; };
    throw OutOfMemoryError(fmt::format(
        "cannot load {}: the model is too large for {}: its weights need {:.2f} GB of memory, and the device has "
        "{:.2f} GB in all, of which this process's buffers use {:.2f} GB",
        folder.string(), device.info().id, gigabytes(bytes), gigabytes(device.info().memory),
        gigabytes(device.pool_usage().in_use)));
  }
}

/// Some rows of a stored tensor, or elements of a vector.
struct Band {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

void with_band(const Stored& stored, Band band, const std::function<void(std::span<const std::byte>)>& use) {
  const std::size_t row_bytes = stored.bytes.size() / stored.shape.front();
  with_bytes(stored, band.first * row_bytes, band.count * row_bytes, use);
}

/// Gives each 4-bit level a byte.
std::vector<std::byte> widened(std::span<const std::byte> levels) {
  std::vector<std::byte> wide(2 * levels.size());
  for (std::size_t i = 0; i < levels.size(); ++i) {
    wide[2 * i] = levels[i] & std::byte{0xF};
    wide[(2 * i) + 1] = levels[i] >> 4;
  }
  return wide;
}

class Loader {
 public:
  Loader(const Buffer& memory, const Description& description, const Inventory& inventory, bool in_panels)
      : free_(memory),
        stream_(memory.device().stream()),
        band_bytes_(std::clamp(memory.size() / kBandsInModel, kLeastBand, kMostBand)),
        config_(description.config),
        gemma_(description.family.gemma),
        inventory_(inventory),
        in_panels_(in_panels) {}

  Weights load() {
    const std::size_t bytes = free_.size();
    const Matrix embedding = matrix(inventory_.embedding);
    std::vector<LayerWeights> layers;
    layers.reserve(inventory_.layers.size());
    for (const LayerSource& source : inventory_.layers) layers.push_back(layer(source));
    std::vector<Tensor> frequencies;
    frequencies.reserve(config_.rotations.size());
    for (const Rotation& rotation : config_.rotations) frequencies.push_back(floats(rotation.frequencies));

    // Gemma was trained with the root rounded to the weights' type.
    const Scalar root = static_cast<float>(std::sqrt(static_cast<double>(config_.hidden_size)));
    Weights weights{.dtype = inventory_.dtype,
                    .embedding = embedding,
                    .embedding_scale = gemma_ ? root.astype(inventory_.dtype).as<float>() : 1,
                    .layers = std::move(layers),
                    .frequencies = std::move(frequencies),
                    .final_norm = norm(*inventory_.final_norm),
                    .head = inventory_.head ? matrix(*inventory_.head) : embedding,
                    .bytes = bytes};
    stream_.synchronize();
    return weights;
  }

 private:
  Tensor place(const Layout& layout) {
    const std::size_t room = room_for(layout);
    Tensor tensor = Tensor::from_buffer(free_.slice(0, room), layout, 0, stream_);
    free_ = free_.slice(room);
    return tensor;
  }

  Tensor place_rows(const Layout& layout, std::int64_t used_rows) {
    Tensor rows = place(layout);
    if (used_rows < layout.shape.front()) stream_.fill(tensor::memory_of(rows.slice(0, used_rows, {})), 0);
    return rows;
  }

  Tensor floats(const std::vector<float>& values) {
    Tensor result = place({{std::ssize(values)}, DType::float32});
    stream_.write(tensor::memory_of(result), values);
    return result;
  }

  Tensor norm(const Stored& stored) {
    const std::size_t size = size_of(stored.dtype);
    std::vector<float> values(stored.shape.front());
    with_bytes(stored, 0, stored.bytes.size(), [&](std::span<const std::byte> bytes) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = Scalar(stored.dtype, bytes.subspan(i * size, size)).as<float>() + (gemma_ ? 1.0F : 0.0F);
      }
    });
    return floats(values);
  }

  std::optional<Tensor> optional_norm(const Stored* stored) {
    return stored != nullptr ? std::optional(norm(*stored)) : std::nullopt;
  }

  LayerWeights layer(const LayerSource& source) {
    return {.attention_norm = norm(*source.attention_norm),
            .attention_in = matrix(source.attention_in),
            .query_norm = optional_norm(source.query_norm),
            .key_norm = optional_norm(source.key_norm),
            .attention_out = matrix(source.attention_out),
            .attention_out_norm = optional_norm(source.attention_out_norm),
            .mlp_norm = norm(*source.mlp_norm),
            .gate = matrix(source.gate),
            .up = matrix(source.up),
            .down = matrix(source.down),
            .mlp_out_norm = optional_norm(source.mlp_out_norm)};
  }

  Matrix matrix(const MatrixSource& source) {
    const MatrixLayout layout = layout_of(source, inventory_.dtype);
    Matrix result{.rows = source.rows,
                  .columns = source.columns,
                  .bits = source.format.bits,
                  .group_size = source.format.group_size,
                  .values = place_rows(layout.values, source.rows)};
    if (layout.groups) {
      result.scales = place_rows(*layout.groups, source.rows);
      result.offsets = place_rows(*layout.groups, source.rows);
    }
    if (layout.bias) result.bias = place(*layout.bias);

    const auto band_rows =
        std::max<std::int64_t>(1, static_cast<std::int64_t>(band_bytes_ / sizeof(float)) / source.columns);
    std::int64_t start = 0;
    for (const Module& module : source.modules) {
      for (std::int64_t first = 0; first < module.rows; first += band_rows) {
        fill_band(result, start + first, module, {first, std::min(band_rows, module.rows - first)});
        // The next band then reuses this one's temporaries.
        stream_.synchronize();
      }
      start += module.rows;
    }
    if (in_panels_) arrange_in_panels(result);
    return result;
  }

  void fill_band(const Matrix& matrix, std::int64_t row, const Module& module, Band band) const {
    const auto part = [&](const std::optional<Tensor>& whole) { return whole.value().slice(0, row, row + band.count); };
    const Tensor values = part(matrix.values);
    if (module.bias != nullptr) copy(part(matrix.bias), *module.bias, band);

    if (matrix.bits == 0 && module.format.bits == 0) {
      copy(values, *module.values, band);
    } else if (module.format.bits == 0) {
      const ops::Quantized quantized = ops::quantize(fetch_real(*module.values, band), matrix.group_size, matrix.bits);
      values.copy_from(quantized.words);
      part(matrix.scales).copy_from(quantized.scales);
      part(matrix.offsets).copy_from(quantized.biases);
    } else if (matrix.bits == 0) {
      values.copy_from(ops::dequantize(
          {fetch(*module.values, band), fetch_real(*module.scales, band), fetch_real(*module.offsets, band)},
          module.format.group_size, module.format.bits));
    } else {
      copy_levels(values, module, band, matrix.bits);
      copy_groups(part(matrix.scales), *module.scales, band);
      copy_groups(part(matrix.offsets), *module.offsets, band);
    }
  }

  /// As a temporary on the device.
  Tensor fetch(const Stored& stored, Band band) const {
    Shape shape = stored.shape;
    shape.front() = band.count;
    Tensor result = Tensor::empty(shape, stored.dtype, stream_);
    write(result, stored, band);
    return result;
  }

  Tensor fetch_real(const Stored& stored, Band band) const { return fetch(stored, band).astype(inventory_.dtype); }

  void write(const Tensor& to, const Stored& stored, Band band) const {
    with_band(stored, band, [&](std::span<const std::byte> bytes) { stream_.write(tensor::memory_of(to), bytes); });
  }

  void copy(const Tensor& to, const Stored& stored, Band band) const {
    if (to.dtype() == stored.dtype) {
      write(to, stored, band);
    } else {
      to.copy_from(fetch(stored, band));
    }
  }

  void copy_levels(const Tensor& to, const Module& module, Band band, int bits) const {
    if (bits == module.format.bits) {
      write(to, *module.values, band);
    } else {
      with_band(*module.values, band,
                [&](std::span<const std::byte> levels) { stream_.write(tensor::memory_of(to), widened(levels)); });
    }
  }

  /// Where a stored group is split, each part has its scale or offset.
  void copy_groups(const Tensor& to, const Stored& stored, Band band) const {
    if (to.shape().back() == stored.shape.back()) {
      copy(to, stored, band);
    } else {
      to.reshape({band.count, stored.shape.back(), -1}).copy_from(fetch(stored, band).unsqueeze(-1));
    }
  }

  Buffer free_;
  Stream stream_;
  std::size_t band_bytes_;
  const Config& config_;
  bool gemma_;
  const Inventory& inventory_;
  bool in_panels_;
};

}  // namespace

LoadedModel load_folder(const std::filesystem::path& folder, const Device& device, const LoadOptions& options,
                        bool in_panels) {
  check_options(options);
  check_folder(folder);
  const Description description = read_description(folder);
  const Checkpoint checkpoint = map_checkpoint(folder);
  const Inventory inventory = take_inventory(folder, description, checkpoint, options);

  // Neither an earlier model nor the bands' temporaries should stay cached beside the weights.
  runtime::Pool& pool = detail::Access::state(device)->pool;
  pool.trim();
  const Buffer memory = allocate_weights(folder, device, room_for(inventory, description.config));
  LoadedModel model{description.config, Loader(memory, description, inventory, in_panels).load()};
  pool.trim();
  return model;
}

}  // namespace metalloid::llm
