#include "llm/key_values.h"

#include "core/arithmetic.h"

#include <fmt/format.h>

#include <algorithm>

namespace metalloid::llm {
namespace {

// A chat's next turn goes back a little: past the steps that ran ahead, and what its template writes differently.
constexpr std::int64_t kSpareSlots = 64;

}  // namespace

KeyValues::KeyValues(const detail::ModelState& model, const Stream& stream, std::int64_t sequences,
                     std::int64_t capacity, const KeyValues* old)
    : capacity_(capacity) {
  const Config& config = model.config;
  const DType dtype = model.weights.dtype;
  std::vector<std::pair<std::size_t, Shape>> places;
  for (const LayerConfig& layer : config.layers) {
    const std::int64_t slots = layer.window == 0 ? capacity : std::min(capacity, layer.window + kSpareSlots);
    places.emplace_back(bytes_, Shape{sequences, 2 * config.key_heads, slots, config.head_size});
    const auto elements = static_cast<std::size_t>(sequences * 2 * config.key_heads * slots * config.head_size);
    bytes_ += round_up(elements * size_of(dtype), std::size_t{256});
    if (bytes_ > model.device.info().memory) break;
  }

  const auto allocate = [&] {
    try {
      return model.device.allocate(bytes_);
    } catch (const OutOfMemoryError& error) {
      throw OutOfMemoryError(fmt::format("no room for the cache of {} {} of {} tokens: {}", sequences,
                                         sequences == 1 ? "sequence" : "sequences", capacity, error.what()));
    }
  };
  const Buffer memory = allocate();
  for (const auto& [offset, shape] : places) {
    layers_.push_back(Tensor::from_buffer(memory.slice(offset), {shape, dtype}, 0, stream));
  }
  // A ring that has wrapped is at its full size already, so every position keeps its slot.
  for (std::size_t i = 0; old != nullptr && i < layers_.size(); ++i) {
    layers_[i].slice(2, 0, old->layer(i).shape()[2]).copy_from(old->layer(i));
  }
}

bool can_return_to(const Config& config, std::int64_t position, std::int64_t written) {
  return std::ranges::all_of(config.layers, [&](const LayerConfig& layer) {
    const std::int64_t oldest = std::max<std::int64_t>(position - layer.window + 1, 0);
    return layer.window == 0 || oldest + layer.window + kSpareSlots >= written;
  });
}

}  // namespace metalloid::llm
