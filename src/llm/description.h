// What config.json and generation_config.json say of a model.
#pragma once

#include "llm/config.h"
#include "llm/settings.h"

#include <filesystem>

namespace metalloid::llm {

/// Which tensors the checkpoint has, and how they are meant.
struct Family {
  bool attention_in_bias = false;
  bool attention_out_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;
  /// Gemma's way: norms after each block too, weights of norms that are added to 1, and a scaled embedding.
  bool gemma = false;
  bool tied = false;
  /// The text model is one part of the checkpoint.
  bool multimodal = false;
};

/// How a matrix is quantised. Both are 0 if it is not.
struct Format {
  int bits = 0;
  int group_size = 0;

  /// The uint32 words of a row.
  std::int64_t words(std::int64_t columns) const { return columns * bits / 32; }
};

struct Description {
  Config config;
  Family family;
  /// MLX's settings, if the folder is quantised.
  std::optional<Settings> quantization;
};

/// Throws FileError for anything that the decoder would not compute as transformers does.
Description read_description(const std::filesystem::path& folder);

/// Of a module that has scales, such as "model.layers.0.mlp.up_proj".
Format stored_format(const Settings& quantization, const std::string& module);

}  // namespace metalloid::llm
