// The tuning database's file, whose format docs/tuning.md gives.
#pragma once

#include "harness/values.h"

#include <metalloid/op_definition.hpp>
#include <metalloid/tune.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace metalloid::select {

/// Whether METALLOID_TUNING_DB is "off", which also puts the shipped winners out of use.
bool is_off();

/// The user's file, which need not exist. Empty if there is none.
std::filesystem::path database_path();

/// The whole document. Throws an Error that says what is wrong.
Json parse_database(std::string_view text);
/// A file that is missing or empty is a database with no winners.
Json read_database(const std::filesystem::path& path);

/// What a winner of an op is stored under: the types, extents and strides, and the attributes but for real numbers.
std::string shape_key(const OpProblem& problem);

Json to_json(const TuneValues& values);
/// Nothing unless it is a number or a string.
std::optional<TuneValues::mapped_type> to_value(const Json& value);

/// Adds these, each in place of the one for the same device, name and shape. Throws an Error if the file is damaged,
/// of a later version or cannot be written, and then leaves it as it was.
void store_winners(const std::filesystem::path& path, const Json& winners);

}  // namespace metalloid::select
