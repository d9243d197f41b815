// Frequencies are computed in float, as they were when the models were trained.
#include "llm/rotation.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace metalloid::llm {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

double required(const Settings& rope, const std::string& key) {
  const std::optional<double> value = rope.positive(key);
  if (!value) rope.refuse(key, "this kind of RoPE needs it");
  return *value;
}

void check_form(const Settings& rope, const Settings& model) {
  for (const Settings* settings : {&rope, &model}) {
    if (settings->number("partial_rotary_factor").value_or(1) != 1) {
      settings->refuse("partial_rotary_factor", "only RoPE over the whole head is supported");
    }
  }
  if (rope.is_null("rope_theta")) rope.refuse("rope_theta", "it must be a number");
  if (model.flag("rope_traditional") == true) model.refuse("rope_traditional", "interleaved RoPE is not supported");
  for (const char* key : {"full_attention", "sliding_attention"}) {
    if (rope.has(key)) rope.refuse(key, "RoPE cannot be set for each kind of layer here");
  }
}

/// Slows the pairs that turn seldom within the original context, keeps those that turn often, and blends the rest.
void scale_as_llama3(std::vector<float>& frequencies, const Settings& rope, double original) {
  const auto factor = static_cast<float>(required(rope, "factor"));
  const auto few = static_cast<float>(required(rope, "low_freq_factor"));
  const auto many = static_cast<float>(required(rope, "high_freq_factor"));
  if (many < few) rope.refuse("high_freq_factor", "it must be at least low_freq_factor");
  for (float& frequency : frequencies) {
    const float turns = static_cast<float>(original) / (static_cast<float>(kTurn) / frequency);
    if (turns > many) continue;
    const float kept = turns <= few ? 0 : (turns - few) / (many - few);
    frequency = ((1 - kept) * frequency / factor) + (kept * frequency);
  }
}

/// The same idea, but the blend is linear in the pair's index.
void scale_as_yarn(std::vector<float>& frequencies, const Settings& rope, double theta, double factor,
                   double original) {
  const auto pairs = static_cast<double>(frequencies.size());
  const auto pair_that_turns = [&](const char* key, double usual) {
    return pairs * std::log(original / (rope.positive(key).value_or(usual) * kTurn)) / std::log(theta);
  };
  const double fast = pair_that_turns("beta_fast", 32);
  const double slow = pair_that_turns("beta_slow", 1);
  const bool whole = rope.flag("truncate").value_or(true);
  const double first = std::max(whole ? std::floor(fast) : fast, 0.0);
  const double last = std::min(whole ? std::ceil(slow) : slow, (2 * pairs) - 1);
  const auto width = static_cast<float>(last == first ? 0.001 : last - first);
  for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
    const float slowed = std::clamp((static_cast<float>(pair) - static_cast<float>(first)) / width, 0.0F, 1.0F);
    float& frequency = frequencies[pair];
    frequency = (slowed * (frequency / static_cast<float>(factor))) + ((1 - slowed) * frequency);
  }
}

double yarn_gain(const Settings& rope, double factor) {
  if (const auto given = rope.positive("attention_factor")) return *given;
  const auto gain = [&](double weight) { return factor <= 1 ? 1 : 1 + (0.1 * weight * std::log(factor)); };
  const double above = rope.number("mscale").value_or(0);
  const double below = rope.number("mscale_all_dim").value_or(0);
  return above != 0 && below != 0 ? gain(above) / gain(below) : gain(1);
}

}  // namespace

ScaledRotation read_rotation(const Settings& rope, const Settings& model, double theta, const Config& config) {
  check_form(rope, model);
  theta = rope.positive("rope_theta").value_or(theta);
  ScaledRotation result{.rotation = {}, .context = static_cast<double>(config.context)};
  std::vector<float>& frequencies = result.rotation.frequencies;
  for (std::int64_t feature = 0; feature < config.head_size; feature += 2) {
    const float exponent = static_cast<float>(feature) / static_cast<float>(config.head_size);
    frequencies.push_back(1 / std::pow(static_cast<float>(theta), exponent));
  }

  const char* type_key = rope.has("type") && !rope.has("rope_type") ? "type" : "rope_type";
  if (!rope.has(type_key) && rope.has("factor")) rope.refuse(type_key, "a factor needs one");
  const std::string type = rope.text(type_key).value_or("default");
  const char* original_key = "original_max_position_embeddings";
  const double original = (model.has(original_key) ? model : rope).positive(original_key).value_or(result.context);
  if (type == "linear") {
    const auto factor = static_cast<float>(required(rope, "factor"));
    for (float& frequency : frequencies) frequency /= factor;
  } else if (type == "llama3") {
    scale_as_llama3(frequencies, rope, original);
  } else if (type == "yarn") {
    if (theta <= 1) rope.refuse(type_key, "that needs a rope_theta above 1");
    const double factor = rope.positive("factor").value_or(result.context / original);
    scale_as_yarn(frequencies, rope, theta, factor, original);
    result.rotation.gain = static_cast<float>(yarn_gain(rope, factor));
    result.context = std::max(result.context, factor * original);
  } else if (type != "default") {
    rope.refuse(type_key, "the supported kinds of RoPE are default, linear, llama3 and yarn");
  }
  return result;
}

}  // namespace metalloid::llm
