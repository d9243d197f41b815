// The manifest of the matmul probes: an object from back end to variants, whose kernels have fixed bindings and whose
// names give their launches.
#include "core/arithmetic.h"
#include "tune/entry.h"
#include "tune/json_edit.h"
#include "tune/problem.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <ranges>

namespace metalloid::tune {
namespace {

constexpr std::int64_t kDefaultToken = 128;
/// Below this, K is small; up to this, M or N is.
constexpr std::int64_t kSmallK = 64;
constexpr std::int64_t kSmallMN = 16;

struct Matmul {
  std::string op = "matmul";
  std::int64_t batch = 1;
  std::int64_t m = 1;
  std::int64_t n = 0;
  std::int64_t k = 0;
  bool transpose_a = false;
  bool transpose_b = true;

  bool has_bias() const { return op == "matmul_bias_add"; }
};

Matmul read_matmul(const Case& shape) {
  const auto size = [&](std::string_view name, std::optional<std::int64_t> fallback, std::int64_t least,
                        std::int64_t most) {
    const Value* found = shape.find(name);
    if (found == nullptr && !fallback) refuse("{}: this shape has no {}", shape.place, name);
    const Value value = found == nullptr ? Value(*fallback) : *found;
    const auto* whole = std::get_if<std::int64_t>(&value);
    if (whole == nullptr || *whole < least || *whole > most) {
      refuse("{}: expected a whole number from {} to {} for {}, but got '{}'", shape.place, least, most, name,
             to_text(value));
    }
    return *whole;
  };
  Matmul matmul = {.batch = size("batch", 1, 1, INT32_MAX),
                   .m = size("m", 1, 1, INT32_MAX),
                   .n = size("n", std::nullopt, 1, INT32_MAX),
                   .k = size("k", std::nullopt, 1, INT32_MAX),
                   .transpose_a = size("tA", 0, 0, 1) != 0,
                   .transpose_b = size("tB", 1, 0, 1) != 0};
  if (const Value* op = shape.find("op")) matmul.op = to_text(*op);
  return matmul;
}

bool has_token(const std::string& name, std::string_view token) {
  return ("_" + name + "_").find(fmt::format("_{}_", token)) != std::string::npos;
}

/// The digits after `prefix`: where that starts a word, or else wherever digits first follow it.
std::int64_t number_token(const Entry& entry, const std::string& name, std::string_view prefix) {
  std::string found;
  for (std::size_t at = name.find(prefix); at != std::string::npos; at = name.find(prefix, at + 1)) {
    const std::size_t first = at + prefix.size();
    const std::string digits = name.substr(first, name.find_first_not_of("0123456789", first) - first);
    if (digits.empty()) continue;
    const bool starts_word = at == 0 || std::isalpha(static_cast<unsigned char>(name[at - 1])) == 0;
    if (starts_word || found.empty()) found = digits;
    if (starts_word) break;
  }
  if (found.empty()) return kDefaultToken;
  if (found.size() > 9 || std::stoi(found) == 0) entry.refuse("{}{} is no usable size", prefix, found);
  return std::stoi(found);
}

/// Empty if the kernel takes A, B, the output, the bias if there is one, and then M, N and K. It may leave out those
/// that it does not need, and then only their names can show that the sizes are in their usual places.
std::string object_to_signature(const KernelInfo& kernel, bool with_bias) {
  const auto has_arrays = [&](std::size_t count) {
    const bool is_whole = kernel.arguments.size() == count + 3;
    return std::ranges::all_of(kernel.arguments, [&](const ArgumentInfo& each) {
      const TypeInfo& type = each.type;
      if (each.space == AddressSpace::threadgroup || each.index >= count + 3) return false;
      if (each.index < count)
        return type.dtype == DType::float16 && !each.reference && (each.index != 2 || each.writable);
      const std::size_t size = each.index - count;
      const bool is_named = each.name == std::string(1, "MNK"[size]) || each.name == std::string(1, "mnk"[size]);
      return (is_whole || is_named) && type.kind == TypeInfo::Kind::scalar &&
             (type.dtype == DType::int32 || type.dtype == DType::uint32);
    });
  };
  if (has_arrays(with_bias ? 4 : 3)) return "";
  if (has_arrays(with_bias ? 3 : 4)) {
    return with_bias ? "it claims bias, but has no entry point that takes one"
                     : "its kernel takes a bias, and the shape has none";
  }
  std::vector<std::string> names;
  names.reserve(kernel.arguments.size());
  for (const ArgumentInfo& each : kernel.arguments) names.push_back(each.type.name + " " + each.name);
  return fmt::format(
      "its bindings are unknown: expected half A, B and output{}, then int M, N and K, but it takes ({})",
      with_bias ? " and bias" : "", fmt::join(names, ", "));
}

class Variant {
 public:
  Variant(std::string backend, const Entry& entry)
      : backend_(std::move(backend)), entry_(entry), name_(entry.at("name").text()), supports_(entry.at("supports")) {
    const auto text = [](const Entry& object, std::string_view key) {
      const std::optional<Entry> found = object.find(key);
      return found ? found->text() : "";
    };
    library_ = text(entry, "library");
    kernel_ = text(entry, "kernel_name_override");
    if (kernel_.empty()) kernel_ = text(supports_, "functionName");
    bias_kernel_ = text(supports_, "functionNameBias");
    if (const auto values = supports_.find("supportedNValues")) {
      for (const Entry& n : values->items()) n_values_.push_back(n.placing([&] { return to_integer(n.value()); }));
    }
    for (const char* key : {"transposeA", "transposeB", "smallK", "smallMN", "batch", "bias", "accumulate"})
      supports(key);
    entry.flag("enabled");
    transposes_b();
    if (!foreign().empty()) return;
    if (library_.empty()) entry.refuse("\"library\" is missing");
    if (kernel_.empty()) entry.refuse(R"("kernel_name_override" and "supports"."functionName" are both missing)");
    columns_ = has_token(name_, "small_k") ? 32 : number_token(entry, name_, "bn");
    threads_ = has_token(name_, "small_k") ? 32 : number_token(entry, name_, "tg");
  }

  Candidate candidate(const Matmul& matmul, const std::filesystem::path& folder, Problem& problem) const {
    Candidate candidate = {.name = name_, .group = backend_, .skipped = objection(matmul)};
    if (!candidate.skipped.empty()) return candidate;
    KernelCall call = {.place = entry_.place(),
                       .source = {"", folder / (library_ + ".metal")},
                       .kernel = kernel_for(matmul),
                       .bound = {{"0", "A"}, {"1", "B"}, {"2", "output"}}};
    if (matmul.has_bias()) call.bound.emplace("3", "bias");
    Json values;
    for (const std::int64_t size : {matmul.m, matmul.n, matmul.k}) {
      values[fmt::to_string(call.bound.size() + values.size())] = size;
    }
    call.values = std::make_shared<Json>(std::move(values));
    call.extent.x =
        name_.find("single_tg") != std::string::npos ? 1 : divide_up(static_cast<std::uint32_t>(matmul.n), columns_);
    call.threadgroup = Size3{threads_};
    call.objection = [bias = matmul.has_bias()](const KernelInfo& kernel) { return object_to_signature(kernel, bias); };
    problem.sources.emplace(call.source.path, call.options);
    candidate.parameters = {{"kernel", call.kernel}, {"bn", std::int64_t{columns_}}, {"tg", std::int64_t{threads_}}};
    candidate.call = [call] { return call; };
    return candidate;
  }

 private:
  bool supports(std::string_view key) const { return supports_.flag(key).value_or(false); }

  const std::string& kernel_for(const Matmul& matmul) const {
    return matmul.has_bias() && !bias_kernel_.empty() ? bias_kernel_ : kernel_;
  }

  /// Why no shape can run it.
  std::string foreign() const {
    if (backend_ == "mps") return "it needs Apple's MPS";
    if (backend_ == "mlx" || backend_ == "gemv" || backend_ == "gemm_tiled") {
      return fmt::format("the bindings of the back end '{}' are unknown", backend_);
    }
    return entry_.flag("enabled").value_or(true) ? "" : "it is disabled in the manifest";
  }

  /// Whether it takes B as N rows of K.
  bool transposes_b() const {
    if (const auto forced = entry_.flag("transposeBOverride")) return *forced;
    if (const auto expected = supports_.flag("expectedTransposeB")) return *expected;
    if (backend_ == "m1_optimized" || backend_ == "m1_optimized_v2") return has_token(name_, "nt");
    return supports("transposeB");
  }

  std::string objection(const Matmul& matmul) const {
    if (std::string reason = foreign(); !reason.empty()) return reason;
    const bool accumulates = matmul.op == "matmul_alpha_beta";
    const std::array<std::pair<const char*, bool>, 7> needs = {{{"batch", matmul.batch > 1},
                                                                {"accumulate", accumulates},
                                                                {"bias", matmul.has_bias()},
                                                                {"transposeA", matmul.transpose_a},
                                                                {"transposeB", matmul.transpose_b},
                                                                {"smallK", matmul.k < kSmallK},
                                                                {"smallMN", std::min(matmul.m, matmul.n) <= kSmallMN}}};
    for (const auto& [key, is_needed] : needs) {
      if (is_needed && !supports(key)) return fmt::format("it does not support {}", key);
    }
    if (supports_.flag("expectedTransposeA").value_or(matmul.transpose_a) != matmul.transpose_a) {
      return fmt::format("it expects tA={:d}", !matmul.transpose_a);
    }
    if (transposes_b() != matmul.transpose_b) return fmt::format("it expects tB={:d}", !matmul.transpose_b);
    if (!n_values_.empty() && std::ranges::count(n_values_, matmul.n) == 0) return "n is not in its supportedNValues";
    if (matmul.op != "matmul" && !matmul.has_bias()) return fmt::format("its bindings for {} are unknown", matmul.op);
    if (matmul.batch > 1) return "its bindings for a batch are unknown";
    if (matmul.m != 1) return "its bindings are for m=1";
    for (const char* activation : {"relu", "gelu", "silu", "swiglu", "sigmoid", "tanh", "activation"}) {
      if (has_token(name_ + "_" + kernel_for(matmul), activation))
        return "it fuses an activation, which the shape lacks";
    }
    return "";
  }

  std::string backend_;
  Entry entry_;
  std::string name_;
  Entry supports_;
  std::string library_;
  std::string kernel_;
  std::string bias_kernel_;
  std::vector<std::int64_t> n_values_;
  std::uint32_t columns_ = 0;
  std::uint32_t threads_ = 0;
};

class ProbeManifest final : public Manifest {
 public:
  ProbeManifest(Json root, std::filesystem::path file, std::filesystem::path folder)
      : root_(std::move(root)), file_(std::move(file)), folder_(std::move(folder)) {
    for (const auto& [backend, list] : Entry(root_, file_.string()).members()) {
      // JSON has no comments, so people write them as keys like "_note".
      if (backend.starts_with('_') && !list.json().is_array()) continue;
      if (!list.json().is_array()) {
        list.refuse("expected a back end's list of variants; a manifest of Metalloid's own needs \"version\": 1");
      }
      backends_.push_back(backend);
      for (const Entry& entry : list.items()) variants_.emplace_back(backend, entry);
    }
    if (variants_.empty()) refuse("{} has no variants", file_.string());
  }

  std::string name() const override { return file_.stem().string(); }
  bool has_backends() const override { return true; }
  std::vector<std::string> groups() const override { return backends_; }
  Cases shapes() const override { return {}; }

  Problem problem(const Case& shape, const Device& /*device*/) const override {
    const Matmul matmul = read_matmul(shape);
    const auto& [op, batch, m, n, k, transpose_a, transpose_b] = matmul;
    Problem problem = {.shape = shape, .flops = 2 * static_cast<double>(n) * static_cast<double>(k)};
    problem.sizes = {{"op", op},
                     {"n", n},
                     {"k", k},
                     {"m", m},
                     {"batch", batch},
                     {"tA", std::int64_t{transpose_a}},
                     {"tB", std::int64_t{transpose_b}}};
    // Only shapes with one row and no batch have candidates that run.
    problem.arrays = {
        {.name = "A", .layout = {{1, k}, DType::float16}, .is_input = true},
        {.name = "B", .layout = {transpose_b ? Shape{n, k} : Shape{k, n}, DType::float16}, .is_input = true},
        {.name = "output", .layout = {{1, n}, DType::float16}, .is_output = true}};
    OpCall reference = {.place = shape.place, .op = "matmul", .arguments = {{"A"}, {"B", transpose_b}}};
    if (matmul.has_bias()) {
      problem.arrays.push_back({.name = "bias", .layout = {{n}, DType::float16}, .is_input = true});
      reference.op = "addmm";
      reference.arguments.insert(reference.arguments.begin(), {"bias"});
    }
    problem.reference = {.place = shape.place, .ops = {reference}};
    for (const Variant& variant : variants_) problem.candidates.push_back(variant.candidate(matmul, folder_, problem));
    return problem;
  }

  std::string disable(std::string text, const Losers& losers) const override {
    // From the end, so that an edit moves nothing that is still to come.
    const std::vector<JsonPart> lists = parts_of(text, text.find('{'));
    for (const JsonPart& list : std::views::reverse(lists)) {
      const Json& variants = root_.at(list.key);
      if (!variants.is_array()) continue;
      const std::vector<JsonPart> objects = parts_of(text, list.value);
      for (std::size_t i = objects.size(); i-- > 0;) {
        const bool is_baseline = variants[i].value("baseline", Json()) == true;
        if (losers.contains({list.key, variants[i].at("name")}) && !is_baseline) {
          set_member(text, objects[i].value, "enabled", "false");
        }
      }
    }
    return text;
  }

 private:
  Json root_;
  std::filesystem::path file_;
  std::filesystem::path folder_;
  std::vector<std::string> backends_;
  std::vector<Variant> variants_;
};

}  // namespace

std::unique_ptr<Manifest> probe_manifest(Json root, const std::filesystem::path& file,
                                         const std::filesystem::path& folder) {
  return std::make_unique<ProbeManifest>(std::move(root), file, folder);
}

}  // namespace metalloid::tune
