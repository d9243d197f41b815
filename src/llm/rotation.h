// The kinds of rotary position embedding.
#pragma once

#include "llm/config.h"
#include "llm/settings.h"

namespace metalloid::llm {

struct ScaledRotation {
  Rotation rotation;
  /// YaRN can stretch the context past `max_position_embeddings`.
  double context = 0;
};

/// `rope` is one set of `rope_parameters`. What it lacks comes from `model`, which holds it, and from `theta`.
ScaledRotation read_rotation(const Settings& rope, const Settings& model, double theta, const Config& config);

}  // namespace metalloid::llm
