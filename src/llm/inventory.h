// Which stored tensors make up each of a model's weights. All are found and checked before any is read.
#pragma once

#include "llm/checkpoint.h"
#include "llm/description.h"

namespace metalloid::llm {

/// A linear layer or an embedding, as it is stored. Pointers lead into the checkpoint, and are null for what it lacks.
struct Module {
  std::int64_t rows = 0;
  Format format = {};
  const Stored* values = nullptr;
  const Stored* scales = nullptr;
  const Stored* offsets = nullptr;
  const Stored* bias = nullptr;
};

/// Modules whose rows follow each other in one matrix.
struct MatrixSource {
  std::vector<Module> modules;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// On the device.
  Format format = {};
};

/// As `LayerWeights`.
struct LayerSource {
  const Stored* attention_norm = nullptr;
  MatrixSource attention_in;
  const Stored* query_norm = nullptr;
  const Stored* key_norm = nullptr;
  MatrixSource attention_out;
  const Stored* attention_out_norm = nullptr;
  const Stored* mlp_norm = nullptr;
  MatrixSource gate;
  MatrixSource up;
  MatrixSource down;
  const Stored* mlp_out_norm = nullptr;
};

struct Inventory {
  DType dtype = DType::float32;
  MatrixSource embedding;
  std::vector<LayerSource> layers;
  const Stored* final_norm = nullptr;
  /// There is none if it is the embedding.
  std::optional<MatrixSource> head;
};

/// Throws FileError for a tensor that is missing, misshapen, or has no place in the model.
Inventory take_inventory(const std::filesystem::path& folder, const Description& description,
                         const Checkpoint& checkpoint, const LoadOptions& options);

}  // namespace metalloid::llm
