// The JSON files of a model's folder.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace metalloid::llm {

/// A JSON object. A null counts as absent, and a value of the wrong kind is a FileError that names its file and key.
class Settings {
 public:
  static Settings read(const std::filesystem::path& file);

  bool has(const std::string& key) const;
  bool is_null(const std::string& key) const;
  bool has_object(const std::string& key) const;
  std::vector<std::string> keys() const;

  std::optional<bool> flag(const std::string& key) const;
  std::optional<std::int64_t> integer(const std::string& key, std::int64_t least, std::int64_t most) const;
  /// Within the range of float.
  std::optional<double> number(const std::string& key) const;
  std::optional<double> positive(const std::string& key) const;
  std::optional<std::string> text(const std::string& key) const;
  std::optional<std::vector<std::string>> texts(const std::string& key) const;
  /// A list, or one alone.
  std::optional<std::vector<std::int64_t>> integers(const std::string& key) const;
  /// It is empty if the key is absent.
  Settings object(const std::string& key) const;
  /// These settings, and those of `base` that they lack.
  Settings over(const Settings& base) const;

  /// Throws "`key` is VALUE, but `reason`".
  [[noreturn]] void refuse(const std::string& key, const std::string& reason) const;

 private:
  Settings(nlohmann::json values, std::string place);
  const nlohmann::json* find(const std::string& key) const;

  std::shared_ptr<const nlohmann::json> values_;
  /// What comes before a key in a message: "folder/config.json: text_config.".
  std::string place_;
};

}  // namespace metalloid::llm
