#include "llm/inventory.h"

#include "tensor/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace metalloid::llm {
namespace {

/// The format that holds both exactly: the wider levels, in the smaller groups. Nothing quantised holds plain values.
Format common_format(Format one, Format other) {
  if (one.bits == 0 || other.bits == 0) return {};
  return {std::max(one.bits, other.bits), std::min(one.group_size, other.group_size)};
}

bool have_equal_values(const Module& one, const Module& other) {
  if (one.format.bits != other.format.bits || !are_equal(*one.values, *other.values)) return false;
  return one.format.bits == 0 || (are_equal(*one.scales, *other.scales) && are_equal(*one.offsets, *other.offsets));
}

class Finder {
 public:
  Finder(const std::filesystem::path& folder, const Description& description, const Checkpoint& checkpoint,
         const LoadOptions& options)
      : folder_(folder),
        config_(description.config),
        family_(description.family),
        quantization_(description.quantization),
        checkpoint_(checkpoint),
        options_(options) {}

  Inventory inventory() {
    check_requested_bits();
    const std::string body = first_with("norm.weight", {"model.", "language_model.model.", "model.language_model."});
    const std::string head = first_with(".weight", {"lm_head", "language_model.lm_head"});
    Inventory result;
    find_ends(body + "embed_tokens", head, result);
    for (std::size_t i = 0; i < config_.layers.size(); ++i) {
      result.layers.push_back(layer(fmt::format("{}layers.{}.", body, i)));
    }
    result.final_norm = norm(body + "norm", config_.hidden_size);
    check_all_are_used(body, head);

    const Module& first = result.layers.front().attention_in.modules.front();
    result.dtype = options_.dtype.value_or((first.scales != nullptr ? first.scales : first.values)->dtype);
    return result;
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const { refuse_folder(folder_, cause); }

  void check_requested_bits() const {
    if (!quantization_ || options_.bits == 0 || quantization_->number("bits") == options_.bits) return;
    quantization_->refuse("bits", fmt::format("{} were asked for, and weights are not quantised twice", options_.bits));
  }

  /// A multimodal checkpoint has had several names for its text model. The second prefix is its usual one.
  std::string first_with(const char* suffix, std::initializer_list<std::string> prefixes) const {
    for (const std::string& prefix : prefixes) {
      if (checkpoint_.contains(prefix + suffix)) return prefix;
    }
    return prefixes.begin()[family_.multimodal ? 1 : 0];
  }

  const Stored* find(const std::string& name, const Shape& shape, bool packed = false) {
    const auto found = checkpoint_.find(name);
    if (found == checkpoint_.end()) refuse(fmt::format("tensor '{}' is missing", name));
    const Stored& stored = found->second;
    const bool real =
        stored.dtype == DType::float32 || stored.dtype == DType::float16 || stored.dtype == DType::bfloat16;
    if (packed ? stored.dtype != DType::uint32 : !real) {
      refuse(fmt::format("tensor '{}' has the type {}, but must be {}", name, to_string(stored.dtype),
                         packed ? "uint32, as it has scales" : "float32, float16 or bfloat16"));
    }
    if (stored.shape != shape) {
      refuse(fmt::format("tensor '{}' has the shape {}, but config.json implies {}", name,
                         tensor::tuple_text(stored.shape), tensor::tuple_text(shape)));
    }
    used_.insert(&stored);
    return &stored;
  }

  const Stored* norm(const std::string& name, std::int64_t size) { return find(name + ".weight", {size}); }

  Module module(const std::string& name, std::int64_t rows, std::int64_t columns, bool has_bias) {
    Module result{.rows = rows};
    if (checkpoint_.contains(name + ".scales") || checkpoint_.contains(name + ".biases")) {
      if (!quantization_) refuse(fmt::format("'{}' is quantised, but config.json has no quantization", name));
      result.format = stored_format(*quantization_, name);
      const int group_size = result.format.group_size;
      if (columns % group_size != 0) {
        refuse(fmt::format("'{}' has {} columns, which groups of {} do not divide", name, columns, group_size));
      }
      result.values = find(name + ".weight", {rows, result.format.words(columns)}, true);
      result.scales = find(name + ".scales", {rows, columns / group_size});
      result.offsets = find(name + ".biases", {rows, columns / group_size});
    } else {
      result.values = find(name + ".weight", {rows, columns});
    }
    if (has_bias) result.bias = find(name + ".bias", {rows});
    return result;
  }

  MatrixSource matrix(std::initializer_list<std::pair<std::string, std::int64_t>> names_and_rows, std::int64_t columns,
                      bool has_bias = false) {
    MatrixSource result{.modules = {}, .columns = columns};
    for (const auto& [name, rows] : names_and_rows) {
      const Module& added = result.modules.emplace_back(module(name, rows, columns, has_bias));
      result.format = result.rows == 0 ? added.format : common_format(result.format, added.format);
      result.rows += rows;
    }
    if (!quantization_ && options_.bits != 0 && columns % options_.group_size == 0) {
      result.format = {options_.bits, options_.group_size};
    }
    return result;
  }

  LayerSource layer(const std::string& prefix) {
    const std::int64_t hidden = config_.hidden_size;
    const std::int64_t queries = config_.heads * config_.head_size;
    const std::int64_t keys = config_.key_heads * config_.head_size;
    const std::string attention = prefix + "self_attn.";

    LayerSource result;
    result.attention_norm = norm(prefix + "input_layernorm", hidden);
    result.attention_in =
        matrix({{attention + "q_proj", queries}, {attention + "k_proj", keys}, {attention + "v_proj", keys}}, hidden,
               family_.attention_in_bias);
    if (family_.head_norms) {
      result.query_norm = norm(attention + "q_norm", config_.head_size);
      result.key_norm = norm(attention + "k_norm", config_.head_size);
    }
    result.attention_out = matrix({{attention + "o_proj", hidden}}, queries, family_.attention_out_bias);

    // One name has two meanings.
    (family_.gemma ? result.attention_out_norm : result.mlp_norm) = norm(prefix + "post_attention_layernorm", hidden);
    if (family_.gemma) {
      result.mlp_norm = norm(prefix + "pre_feedforward_layernorm", hidden);
      result.mlp_out_norm = norm(prefix + "post_feedforward_layernorm", hidden);
    }
    result.gate = matrix({{prefix + "mlp.gate_proj", config_.mlp_size}}, hidden, family_.mlp_bias);
    result.up = matrix({{prefix + "mlp.up_proj", config_.mlp_size}}, hidden, family_.mlp_bias);
    result.gate.format = result.up.format = common_format(result.gate.format, result.up.format);
    result.down = matrix({{prefix + "mlp.down_proj", hidden}}, config_.mlp_size, family_.mlp_bias);
    return result;
  }

  /// As in transformers 5, either of a tied pair stands for both, and a pair that differs is not tied.
  void find_ends(const std::string& embedding, const std::string& head, Inventory& result) {
    const auto table = [&](const std::string& name) {
      return matrix({{name, config_.vocabulary}}, config_.hidden_size);
    };
    const bool has_head = checkpoint_.contains(head + ".weight");
    const bool head_alone = family_.tied && has_head && !checkpoint_.contains(embedding + ".weight");
    result.embedding = table(head_alone ? head : embedding);
    if (head_alone || (family_.tied && !has_head)) return;
    if (!has_head) refuse(fmt::format("tensor '{}.weight' is missing, and tie_word_embeddings is not true", head));
    MatrixSource stored = table(head);
    if (!family_.tied || !have_equal_values(stored.modules.front(), result.embedding.modules.front())) {
      result.head = std::move(stored);
    }
  }

  /// A tensor with no place in the decoder means that the config describes another model. What lies beside the decoder,
  /// such as a vision tower, cannot change its logits.
  void check_all_are_used(const std::string& body, const std::string& head) const {
    for (const auto& [name, stored] : checkpoint_) {
      const bool is_within = name.starts_with(body) || name.starts_with(head + ".");
      if (!is_within || used_.contains(&stored) || name.ends_with("rotary_emb.inv_freq")) continue;
      refuse(fmt::format("tensor '{:.200}' has no place in the {} model that config.json describes", name,
                         config_.architecture));
    }
  }

  const std::filesystem::path& folder_;
  const Config& config_;
  const Family& family_;
  const std::optional<Settings>& quantization_;
  const Checkpoint& checkpoint_;
  const LoadOptions& options_;
  std::set<const Stored*> used_;
};

}  // namespace

Inventory take_inventory(const std::filesystem::path& folder, const Description& description,
                         const Checkpoint& checkpoint, const LoadOptions& options) {
  return Finder(folder, description, checkpoint, options).inventory();
}

}  // namespace metalloid::llm
