#include "fusion/write_source.h"

#include "fusion/excerpt.h"

#include <fmt/format.h>

#include <mutex>
#include <unordered_map>

namespace metalloid::fusion {
namespace {

using namespace fmt::literals;

constexpr std::string_view kFunctions = R"(// The call's numbers.
struct Numbers {{
{fields}}};

// The fused ops, on one element.
inline void compute({elements}constant Numbers& numbers{results}) {{
{body}}}

inline void compute_share({arrays}
                          constant Walk& walk, constant Numbers& numbers, Share share{shares}) {{
{values}  if (share.is_run) {{
{runs}  }} else {{
{each}  }}
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) compute({values_at}numbers{shares_at});
}}

)";

constexpr std::string_view kElementwiseKernel = R"(kernel void fused({arrays}{outputs}
                  constant Walk& walk, constant Numbers& numbers,
                  uint3 group [[threadgroup_position_in_grid]], uint thread_index [[thread_index_in_threadgroup]]) {{
  for (int step = 0; step < STEPS && tile_start(group, step) < Index(walk.size); ++step) {{
    const Share share = share_of(walk, tile_start(group, step), thread_index);
{values}    compute_share({names}walk, numbers, share{shares});
{stores}  }}
}}
)";

constexpr std::string_view kReductionKernel =
    R"(kernel void fused({arrays}device {result}* results, device TOTAL* parts,
                  constant Walk& walk, constant Numbers& numbers, constant Reduction& reduction,
                  uint3 group [[threadgroup_position_in_grid]], uint thread_index [[thread_index_in_threadgroup]]) {{
  threadgroup TOTAL room[COLUMNS ? THREADS * WIDTH : THREADS];
  const Cursor cursor = cursor_of(reduction, flat_group(group), thread_index);
  const Cursor leader = cursor_of(reduction, flat_group(group), 0);
  Values<TOTAL> totals = no_totals();
  for (Index step = 0; step < Index(reduction.steps); ++step) {{
    Share share = share_at(reduction, walk, cursor, leader, step, thread_index);
    Values<TOTAL> values;
    if (reduction.reads_totals) {{
      share.is_run = false;
      values = load_each<0, kFlat>(parts, walk, share);
    }} else {{
      compute_share({names}walk, numbers, share, values);
    }}
    accumulate(totals, values, share);
  }}
  finish<{is_mean}>(results, parts, room, reduction, cursor, totals, thread_index);
}}
)";

/// The pattern once for each type, with {i}, {type} and {access} filled in.
std::string repeated(std::string_view pattern, const std::vector<DType>& types,
                     const std::vector<std::string_view>& access = {}) {
  std::string text;
  for (std::size_t i = 0; i < types.size(); ++i) {
    text += fmt::format(fmt::runtime(pattern), "i"_a = i, "type"_a = ops::Macro(types[i]).text,
                        "access"_a = access.empty() ? "" : access[i]);
  }
  return text;
}

std::string own_text(const Program& program, const std::vector<std::string_view>& access) {
  const std::vector<DType>& in = program.arrays;
  const std::vector<DType>& out = program.outputs;
  const std::string arrays = repeated("const device {type}* in{i}, ", in);
  const std::string names = repeated("in{i}, ", in);
  const std::string functions = fmt::format(
      fmt::runtime(kFunctions),
      "fields"_a = program.numbers.empty() ? "  long none;\n" : repeated("  {type} n{i};\n", program.numbers),
      "elements"_a = repeated("{type} x{i}, ", in), "results"_a = repeated(", thread {type}& y{i}", out),
      "body"_a = program.body, "arrays"_a = arrays.substr(0, arrays.size() - 1),
      "shares"_a = repeated(", thread Values<{type}>& y{i}", out),
      "values"_a = repeated("  Values<{type}> x{i};\n", in),
      "runs"_a = repeated("    x{i} = load_run<{i}, {access}>(in{i}, walk, share);\n", in, access),
      "each"_a = repeated("    x{i} = load_each<{i}, {access}>(in{i}, walk, share);\n", in, access),
      "values_at"_a = repeated("x{i}.at[i], ", in), "shares_at"_a = repeated(", y{i}.at[i]", out));
  if (program.reducer) {
    return functions + fmt::format(fmt::runtime(kReductionKernel), "arrays"_a = arrays, "names"_a = names,
                                   "result"_a = ops::Macro(program.reducer->result).text,
                                   "is_mean"_a = program.reducer->is_mean);
  }
  std::string outputs = repeated("device {type}* out{i}, ", out);
  outputs.pop_back();
  return functions + fmt::format(fmt::runtime(kElementwiseKernel), "arrays"_a = arrays, "names"_a = names,
                                 "outputs"_a = outputs, "values"_a = repeated("    Values<{type}> y{i};\n", out),
                                 "shares"_a = repeated(", y{i}", out),
                                 "stores"_a = repeated("    store(out{i}, share, y{i});\n", out));
}

}  // namespace

const std::string& write_source(const Program& program, const std::vector<std::string_view>& access, Macros macros) {
  if (const std::optional<Reducer>& reducer = program.reducer) {
    macros.insert(
        macros.end(),
        {{"TOTAL", reducer->total}, {"START", reducer->start}, {"COMBINE", fmt::format("op::{}", reducer->combine)}});
  }
  std::string head = "// Written by Metalloid's `fuse`. The fused ops are in `compute`, near the end.\n\n";
  for (const auto& [name, macro] : macros) head += fmt::format("#define {} {}\n", name, macro.text);
  const std::string tail = own_text(program, access);

  static auto* const mutex = new std::mutex;
  static auto* const sources = new std::unordered_map<std::string, std::string>;
  const std::scoped_lock lock(*mutex);
  std::string& source = (*sources)[head + tail];
  if (source.empty()) {
    std::vector<std::string_view> files = program.files;
    files.emplace_back(program.reducer ? "fusion/reduce.h" : "elementwise/tile.h");
    source = fmt::format("{}\n{}{}", head, excerpt_for(head + tail, files, program.has_float64), tail);
  }
  return source;
}

}  // namespace metalloid::fusion
