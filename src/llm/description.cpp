// Keys and defaults are those of transformers 4 and 5. A config leaves out what equals its class's default.
#include "llm/description.h"

#include "llm/checkpoint.h"
#include "llm/rotation.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace metalloid::llm {
namespace {

constexpr std::int64_t kMaxVocabulary = 1 << 22;
constexpr std::int64_t kMaxWidth = 1 << 18;
constexpr std::int64_t kMaxLayers = 1024;
constexpr std::int64_t kMaxHeads = 512;
constexpr std::int64_t kMaxHeadSize = 512;
/// Float tells no later positions apart.
constexpr double kMaxContext = 1 << 24;
constexpr std::int64_t kMaxInteger = std::numeric_limits<std::int32_t>::max();

constexpr const char* kFull = "full_attention";
constexpr const char* kSliding = "sliding_attention";

struct Defaults {
  std::string_view type;
  std::int64_t vocabulary, hidden_size, mlp_size, layers, heads;
  /// These two follow from the others where they are 0.
  std::int64_t key_heads, head_size;
  std::int64_t context;
  /// -1 is none.
  std::int64_t stop_token;
};

constexpr auto kDefaults = std::to_array<Defaults>({
    {"llama", 32000, 4096, 11008, 32, 32, 0, 0, 2048, 2},
    {"qwen2", 151936, 4096, 22016, 32, 32, 32, 0, 32768, -1},
    {"qwen3", 151936, 4096, 22016, 32, 32, 32, 128, 32768, -1},
    {"gemma3_text", 262208, 2304, 9216, 26, 8, 4, 256, 131072, 1},
});

const Defaults& defaults_of(const Settings& model, const std::string& type) {
  const auto index = static_cast<std::size_t>(std::ranges::find(kDefaults, type, &Defaults::type) - kDefaults.begin());
  if (index == kDefaults.size()) {
    model.refuse("model_type", "the supported architectures are llama, qwen2, qwen3, gemma3_text and gemma3");
  }
  return kDefaults.at(index);
}

void check_is_decoder(const Settings& settings) {
  const auto generates = [](const std::string& name) {
    return name.ends_with("CausalLM") || name.ends_with("ForConditionalGeneration");
  };
  const std::vector<std::string> classes = settings.texts("architectures").value_or(std::vector<std::string>());
  if (!classes.empty() && std::ranges::none_of(classes, generates)) {
    settings.refuse("architectures", "only a causal language model can generate");
  }
}

void check_is_supported(const Settings& model) {
  const char* causal_only = "bidirectional attention is not supported";
  if (model.flag("use_bidirectional_attention") == true) model.refuse("use_bidirectional_attention", causal_only);
  if (model.flag("is_causal") == false) model.refuse("is_causal", causal_only);
  for (const char* key : {"num_experts", "num_local_experts"}) {
    if (model.number(key) > 1) model.refuse(key, "mixtures of experts are not supported");
  }
  if (!model.object("per_layer_config").keys().empty()) {
    model.refuse("per_layer_config", "layers with settings of their own are not supported");
  }
}

/// No tensor's shape would show that a default is wrong for these, and transformers takes no null for them.
void check_for_nulls(const Settings& model) {
  std::vector<const char*> keys = {"max_position_embeddings", "num_attention_heads", "query_pre_attn_scalar",
                                   "rms_norm_eps"};
  if (!model.has("rope_parameters")) keys.insert(keys.end(), {"rope_theta", "rope_local_base_freq"});
  for (const char* key : keys) {
    if (model.is_null(key)) model.refuse(key, "it must be a number");
  }
}

void read_sizes(const Settings& model, const Defaults& defaults, Config& config) {
  config.vocabulary = model.integer("vocab_size", 1, kMaxVocabulary).value_or(defaults.vocabulary);
  config.context = model.integer("max_position_embeddings", 1, kMaxInteger).value_or(defaults.context);
  config.hidden_size = model.integer("hidden_size", 1, kMaxWidth).value_or(defaults.hidden_size);
  config.mlp_size = model.integer("intermediate_size", 1, kMaxWidth).value_or(defaults.mlp_size);
  config.layers.resize(model.integer("num_hidden_layers", 1, kMaxLayers).value_or(defaults.layers));
  config.heads = model.integer("num_attention_heads", 1, kMaxHeads).value_or(defaults.heads);

  const bool ungrouped = defaults.key_heads == 0 || model.is_null("num_key_value_heads");
  config.key_heads =
      model.integer("num_key_value_heads", 1, kMaxHeads).value_or(ungrouped ? config.heads : defaults.key_heads);
  if (config.heads % config.key_heads != 0) {
    model.refuse("num_key_value_heads", fmt::format("it must divide num_attention_heads, which is {}", config.heads));
  }

  config.head_size = model.integer("head_dim", 2, kMaxHeadSize)
                         .value_or(defaults.head_size != 0 ? defaults.head_size : config.hidden_size / config.heads);
  if (config.head_size == 0 || config.head_size % 2 != 0 || config.head_size > kMaxHeadSize) {
    model.refuse("head_dim", fmt::format("a head needs an even number of features from 2 to {}, not {}", kMaxHeadSize,
                                         config.head_size));
  }
}

Family read_family(const Settings& top, const Settings& model, const std::string& type, bool multimodal) {
  const bool gemma = type == "gemma3_text";
  const bool bias = type != "qwen2" && model.flag("attention_bias").value_or(false);
  return {.attention_in_bias = bias || type == "qwen2",
          .attention_out_bias = bias,
          .mlp_bias = type == "llama" && model.flag("mlp_bias").value_or(false),
          .head_norms = gemma || type == "qwen3",
          .gemma = gemma,
          .tied = (top.has("tie_word_embeddings") ? top : model).flag("tie_word_embeddings").value_or(gemma),
          .multimodal = multimodal};
}

Activation read_activation(const Settings& model, bool gemma) {
  const char* key = gemma ? "hidden_activation" : "hidden_act";
  const std::string name = model.text(key).value_or(gemma ? "gelu_pytorch_tanh" : "silu");
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "gelu_pytorch_tanh" || name == "gelu_new") return Activation::gelu_tanh;
  model.refuse(key, "the supported activations are silu, swish, gelu_pytorch_tanh and gelu_new");
}

void read_arithmetic(const Settings& model, const Family& family, Config& config) {
  config.activation = read_activation(model, family.gemma);
  config.epsilon = static_cast<float>(model.number("rms_norm_eps").value_or(1e-6));
  if (config.epsilon < 0) model.refuse("rms_norm_eps", "it must not be negative");
  const double divisor =
      family.gemma ? model.positive("query_pre_attn_scalar").value_or(256) : static_cast<double>(config.head_size);
  config.score_scale = static_cast<float>(1 / std::sqrt(divisor));
  // transformers applies no other cap: not `attn_logit_softcapping`, nor this one in the multimodal model.
  if (family.gemma && !family.multimodal) {
    config.logit_cap = static_cast<float>(model.positive("final_logit_softcapping").value_or(0));
  }
}

/// 0 is none.
std::int64_t read_window(const Settings& model, const std::string& type) {
  const bool used = type == "gemma3_text" || (type != "llama" && model.flag("use_sliding_window").value_or(false));
  if (!used || model.is_null("sliding_window")) return 0;
  return model.integer("sliding_window", 1, kMaxInteger).value_or(4096);
}

std::vector<std::string> read_layer_types(const Settings& model, bool gemma, bool has_window, std::int64_t count) {
  if (auto given = model.texts("layer_types")) {
    if (std::ssize(*given) != count) {
      model.refuse("layer_types",
                   fmt::format("it must have {} entries, one for each layer, not {}", count, given->size()));
    }
    return *given;
  }
  std::vector<std::string> types(count, kFull);
  if (gemma) {
    const std::int64_t period = model.integer("sliding_window_pattern", 1, kMaxInteger).value_or(6);
    for (std::int64_t i = 0; i < count; ++i) types[i] = (i + 1) % period == 0 ? kFull : kSliding;
  } else if (has_window) {
    const std::int64_t first = model.integer("max_window_layers", 0, kMaxInteger).value_or(28);
    for (std::int64_t i = first; i < count; ++i) types[i] = kSliding;
  }
  return types;
}

void read_layers(const Settings& model, bool gemma, Config& config) {
  const std::int64_t window = read_window(model, config.architecture);
  const std::vector<std::string> types = read_layer_types(model, gemma, window != 0, std::ssize(config.layers));
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (types[i] == kFull) continue;
    if (types[i] != kSliding) model.refuse("layer_types", fmt::format("a layer must be {} or {}", kFull, kSliding));
    if (window == 0) model.refuse("sliding_window", fmt::format("layer {} slides, and no window is in use", i));
    config.layers[i] = {.window = window, .rotation = gemma ? 1U : 0U};
  }
}

/// Gemma's sliding layers have a second rotation, which `rope_scaling` leaves alone.
void read_rotations(const Settings& model, bool gemma, Config& config) {
  const Settings parameters = model.object("rope_parameters");
  const Settings scaling = model.object("rope_scaling");
  Settings main = scaling.keys().empty() ? parameters : scaling;
  if (gemma) {
    if (!parameters.keys().empty() && !parameters.has(kFull) && !parameters.has(kSliding)) {
      model.refuse("rope_parameters", fmt::format("Gemma needs them under {} and {}", kFull, kSliding));
    }
    main = scaling.over(parameters.object(kFull));
  } else if (!main.has("rope_theta") && parameters.has("rope_theta") && !model.has("rope_theta")) {
    // A file of version 5 to which someone has added the scaling of version 4. transformers would drop its theta.
    model.refuse("rope_scaling", "it must be merged into rope_parameters, which this file also has");
  }
  const ScaledRotation full =
      read_rotation(main, model, model.positive("rope_theta").value_or(gemma ? 1e6 : 1e4), config);
  config.rotations.push_back(full.rotation);
  if (gemma) {
    const double theta = model.positive("rope_local_base_freq").value_or(1e4);
    config.rotations.push_back(read_rotation(parameters.object(kSliding), model, theta, config).rotation);
  }
  config.context = std::llround(std::min(full.context, kMaxContext));
}

std::vector<Token> read_stop_tokens(const std::filesystem::path& folder, const Settings& top, const Settings& model,
                                    const Defaults& defaults, std::int64_t vocabulary) {
  const char* key = "eos_token_id";
  const std::filesystem::path generation = folder / "generation_config.json";
  std::optional<std::vector<std::int64_t>> ids;
  if (is_present(generation)) ids = Settings::read(generation).integers(key);
  if (!ids) ids = (top.has(key) ? top : model).integers(key);
  if (!ids) ids = {model.is_null(key) ? -1 : defaults.stop_token};

  std::vector<Token> tokens;
  for (const std::int64_t id : *ids) {
    // One that is outside the vocabulary never comes.
    if (id >= 0 && id < vocabulary) tokens.push_back(static_cast<Token>(id));
  }
  return tokens;
}

Format checked_format(const Settings& settings) {
  if (settings.text("mode").value_or("affine") != "affine") settings.refuse("mode", "only affine is supported");
  const auto bits = static_cast<int>(settings.integer("bits", 1, kMaxInteger).value_or(0));
  if (bits != 4 && bits != 8) settings.refuse("bits", "only 4 and 8 are supported");
  const auto group = static_cast<int>(settings.integer("group_size", 1, kMaxInteger).value_or(0));
  if (group != 32 && group != 64 && group != 128) settings.refuse("group_size", "only 32, 64 and 128 are supported");
  return {bits, group};
}

/// MLX writes its settings under both names, and is alone in naming no method.
std::optional<Settings> read_quantization(const Settings& top, const Settings& model) {
  std::optional<Settings> found;
  for (const Settings* settings : {&model, &top}) {
    for (const char* key : {"quantization_config", "quantization"}) {
      if (!settings->has(key)) continue;
      found = settings->object(key);
      const char* mlx_only = "only MLX's affine quantisation is supported";
      if (found->has("quant_method")) found->refuse("quant_method", mlx_only);
      if (!found->has("bits") || !found->has("group_size")) settings->refuse(key, mlx_only);
      checked_format(*found);
    }
  }
  return found;
}

}  // namespace

Format stored_format(const Settings& quantization, const std::string& module) {
  return checked_format(quantization.has_object(module) ? quantization.object(module).over(quantization)
                                                        : quantization);
}

Description read_description(const std::filesystem::path& folder) {
  const Settings top = Settings::read(folder / "config.json");
  const std::string top_type = top.text("model_type").value_or("");
  const bool multimodal = top_type == "gemma3";
  const Settings model = multimodal ? top.object("text_config") : top;
  const std::string type = multimodal ? model.text("model_type").value_or("gemma3_text") : top_type;
  const Defaults& defaults = defaults_of(model, type);
  check_is_decoder(top);
  check_is_supported(model);
  check_for_nulls(model);

  const Family family = read_family(top, model, type, multimodal);
  Config config;
  config.architecture = type;
  read_sizes(model, defaults, config);
  read_arithmetic(model, family, config);
  read_layers(model, family.gemma, config);
  read_rotations(model, family.gemma, config);
  config.stop_tokens = read_stop_tokens(folder, top, model, defaults, config.vocabulary);
  return {std::move(config), family, read_quantization(top, model)};
}

}  // namespace metalloid::llm
