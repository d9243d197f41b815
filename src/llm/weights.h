// A model's weights on a device, in the one form that every family is brought to.
#pragma once

#include "llm/config.h"

#include <metalloid/tensor.hpp>

#include <filesystem>
#include <optional>
#include <vector>

namespace metalloid::llm {

/// The memory of a matrix has room for a multiple of this many rows. The spare ones are zero.
inline constexpr std::int64_t kPanelRows = 32;

/// It has a row for each output. Its tensors are contiguous, and aligned to 64 bytes.
struct Matrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// 4 or 8 for the format of `ops::quantize`, or else 0.
  int bits = 0;
  int group_size = 0;
  /// Of the model's type, or packed uint32 words. Like the next two, it includes the spare rows.
  Tensor values;
  /// Of a quantised matrix, in the model's type.
  std::optional<Tensor> scales = {};
  std::optional<Tensor> offsets = {};
  /// Added to the product: one for each row, in the model's type.
  std::optional<Tensor> bias = {};
  /// Whether `arrange_in_panels` has reordered the values, scales and offsets.
  bool in_panels = false;
};

/// The weights of norms are float32, and multiply as they are: Gemma's 1 is already added.
struct LayerWeights {
  Tensor attention_norm;
  /// The rows of the queries, then of the keys, then of the values.
  Matrix attention_in;
  /// Over each head, before it turns.
  std::optional<Tensor> query_norm;
  std::optional<Tensor> key_norm;
  Matrix attention_out;
  /// Applied to what a block adds to the residual.
  std::optional<Tensor> attention_out_norm;

  Tensor mlp_norm;
  /// These two have one format.
  Matrix gate;
  Matrix up;
  Matrix down;
  std::optional<Tensor> mlp_out_norm;
};

struct Weights {
  /// Of the matrices, or of their scales. The cache has it too.
  DType dtype;
  Matrix embedding;
  /// Multiplies a token's row of the embedding.
  float embedding_scale;
  std::vector<LayerWeights> layers;
  /// The frequencies of `Config::rotations`, as float32.
  std::vector<Tensor> frequencies;
  Tensor final_norm;
  /// It shares the embedding's memory, if the two are tied.
  Matrix head;
  std::size_t bytes;
};

struct LoadedModel {
  Config config;
  Weights weights;
};

/// Reads and checks a folder, and returns once the weights are on the device. With `in_panels`, each matrix has been
/// through `arrange_in_panels`.
LoadedModel load_folder(const std::filesystem::path& folder, const Device& device, const LoadOptions& options,
                        bool in_panels);

}  // namespace metalloid::llm
