// Compiling, reflection, and a sample of the language.
#include "cli/device_cases/support.h"
#include "cli/temporary_folder.h"

#include <cmath>
#include <cstring>
#include <fstream>
#include <optional>

namespace metalloid::cases {
namespace {

using cli::TemporaryFolder;

ConstantValue vector_of(double x, double y, double z) {
  return ConstantValue(std::vector<ConstantValue::Number>{x, y, z});
}

void function_constants(const Device& device) {
  const Library library = device.compile(source_of("constants.metal"));
  const Buffer out = device.allocate(4 * sizeof(float));
  const auto show = [&](const Constants& constants) {
    return Launch(library.pipeline("show", constants)).buffer(0, out).threads({1});
  };
  Constants constants = {{"count", -3}, {"2", 0.5}, {"spare", 1}};
  expect_error<ArgumentError>([&] { show(constants); }, "point");
  constants.emplace("point", vector_of(1, 2, 3));
  expect_result(show(constants), out, std::vector{-3.0F, 0.5F, 3.0F, -1.0F});
  constants.emplace("extra", 7);
  expect_result(show(constants), out, std::vector{-3.0F, 0.5F, 3.0F, 7.0F});
  constants.emplace("misspelt", 7);
  expect_error<ArgumentError>([&] { show(constants); }, "misspelt");
}

void optional_arguments(const Device& device) {
  const Library library = device.compile(source_of("constants.metal"));
  const Buffer out = device.allocate(sizeof(int));
  expect(library.kernel("add_bias").arguments.size() == 2, "the kernel to list both arguments");
  Launch without(library.pipeline("add_bias", {{"biased", false}}));
  expect_result(without.buffer("out", out).threads({1}), out, std::vector{-1});
  expect_result(without.value("bias", 5), out, std::vector{-1});
  Launch with(library.pipeline("add_bias", {{"biased", true}}));
  expect_result(with.buffer("out", out).value("bias", 5).threads({1}), out, std::vector{5});
}

/// Lists each field as `name@offset`, and each number's type.
std::string outline(const TypeInfo& type) {
  if (type.kind == TypeInfo::Kind::array)
    return fmt::format("{} of {} bytes {}", type.count, type.members.at(0).size, outline(type.members[0]));
  if (type.kind != TypeInfo::Kind::structure) return type.name;
  std::string text;
  for (const TypeInfo& field : type.members)
    text += fmt::format("{}@{}: {}; ", field.field, field.offset, outline(field));
  return "{" + text + "}";
}

void reflection(const Device& device) {
  const Library library = device.compile(source_of("cases.metal"));
  std::vector<std::string> found;
  for (const ArgumentInfo& argument : library.kernel("layout").arguments) {
    found.push_back(fmt::format("{} {} {} {} {}", argument.name, argument.index,
                                argument.writable ? "writable" : "read-only", argument.type.size,
                                outline(argument.type)));
  }
  expect_equal<std::string>(
      found,
      {"out 3 writable 4 float",
       "given 7 read-only 96 {scale@0: half; direction@16: float3; inner@32: 2 of 16 bytes {tag@0: uchar; "
       "point@4: packed_float3; }; matrix@64: float3x2; count@88: ulong; }"},
      "arguments");
  const TypeInfo& counter = library.kernel("histogram").arguments.at(0).type;
  expect(counter.kind == TypeInfo::Kind::scalar && counter.dtype == DType::uint32, "an atomic to be a number");

  // The half 1, then a float in each of the three places that the kernel reads, then the count.
  std::array<std::uint32_t, 24> given = {0x3C00};
  for (const auto& [word, value] : {std::pair{6, 10.0F}, {15, 100.0F}, {21, 1000.0F}})
    std::memcpy(&given.at(word), &value, 4);
  given[22] = 10000;
  const Buffer out = device.allocate(sizeof(float));
  expect_result(Launch(library.pipeline("layout")).buffer(3, out).value(7, given).threads({1}), out,
                std::vector{11111.0F});
}

void includes_and_macros(const Device& device) {
  const TemporaryFolder folder;
  std::ofstream(folder.path() / "base.h") << "#pragma once\nconstant int base = 40;\n";
  const Source source = {
      "#include <base.h>\n#include \"base.h\"\nkernel void k(device int* out) { *out = ADD(base, TWO); }"};
  const Library library = device.compile(
      source, {.include_dirs = {folder.path()}, .defines = {{"ADD(a, b)", "((a) + (b))"}, {"TWO", "1 + 1"}}});
  const Buffer out = device.allocate(sizeof(int));
  expect_result(Launch(library.pipeline("k")).buffer(0, out).threads({1}), out, std::vector{42});
}

void compiler_messages(const Device& device) {
  const CompileOptions options = {.defines = {{"UNUSED", "1"}}};
  const auto error = expect_error<CompileError>(
      [&] { device.compile({"\nkernel void k() { oops; }", "faulty.metal"}, options); }, "oops");
  const Diagnostic& first = error.diagnostics().at(0);
  expect(first.file == "faulty.metal" && first.line == 2 && first.column == 19,
         fmt::format("the place faulty.metal:2:19 in: {}", error.what()));
  const std::vector<Diagnostic> warnings = device.compile({"#warning mind the gap\nkernel void k() {}"}).warnings();
  expect(!warnings.empty() && warnings[0].line == 1 && warnings[0].message.starts_with("mind the gap"),
         "the warning of line 1");
}

void library_file(const Device& device) {
  std::optional<LibraryBuilder> builder;
  try {
    builder.emplace();
  } catch (const DeviceError& error) {
    throw Skip(error.what());
  }
  const TemporaryFolder folder;
  builder->add(source_of("constants.metal"));
  builder->write(folder.path() / "cases.mlib");
  const Buffer out = device.allocate(sizeof(int));
  Launch launch(device.load(folder.path() / "cases.mlib").pipeline("add_bias", {{"biased", true}}));
  expect_result(launch.buffer(0, out).value(1, 9).threads({1}), out, std::vector{9});
}

void simd_functions(const Device& device) {
  std::vector<int> expected;
  for (int i = 0; i < 40; ++i) expected.insert(expected.end(), {i < 32 ? 496 : 284, i % 32, i / 32 * 32});
  const Buffer out = device.allocate(expected.size() * sizeof(int));
  expect_result(launch_of(device, "across_lanes").buffer(0, out).threads({40}, Size3{40}), out, expected);
}

void simdgroup_matrices(const Device& device) {
  if (device.info().name.find("Paravirtual") != std::string::npos) throw Skip("a virtual Mac's GPU has none");
  std::vector<float> matrix(64);
  std::iota(matrix.begin(), matrix.end(), -20.0F);
  std::vector<float> expected(64);
  for (std::size_t i = 0; i < 64; ++i) {
    for (std::size_t k = 0; k < 8; ++k) expected[i] += matrix[(i / 8 * 8) + k] * matrix[(k * 8) + (i % 8)];
  }
  const Buffer out = device.allocate(64 * sizeof(float));
  Launch launch(device.compile(source_of("matrices.metal")).pipeline("square"));
  expect_result(launch.buffer(0, out).buffer(1, upload(device, matrix)).threadgroups({1}, {32}), out, expected);
}

void atomics(const Device& device) {
  const Buffer out = upload(device, std::vector(7, 0U));
  expect_result(launch_of(device, "histogram").buffer(0, out).threads({70'000}), out, std::vector(7, 10'000U));
}

void safe_math(const Device& device) {
  const Buffer out = device.allocate(2 * sizeof(float));
  const Buffer x = upload(device, std::vector{0x1p30F, 1.0F, INFINITY});
  expect_result(launch_of(device, "keep_rounding").buffer(0, out).buffer(1, x).threads({1}), out,
                std::vector{0.0F, 1.0F});
}

void half_and_bfloat(const Device& device) {
  const Buffer out = upload(device, std::vector{2049.0F, 2051.0F, 259.0F});
  expect_result(launch_of(device, "narrow_half").buffer(0, out).threads({3}), out,
                std::vector{2048.0F, 2052.0F, 259.0F});
  expect_result(launch_of(device, "narrow_bfloat").buffer(0, out).threads({3}), out,
                std::vector{2048.0F, 2048.0F, 260.0F});
}

void software_float64(const Device& device) {
  const std::string text = R"(
    #include <metalloid/float64.h>
    using metalloid::float64;
    kernel void each(device float64* out, constant float64* x) {
      out[0] = x[0] + 0.2_f64;
      out[1] = x[0] / 3;
      out[2] = metal::sqrt(x[0]);
      out[3] = float(x[0]) * x[0];
    })";
  const std::vector expected = {0.1 + 0.2, 0.1 / 3, std::sqrt(0.1), double{0.1F} * 0.1};
  const Buffer out = device.allocate(expected.size() * sizeof(double));
  Launch launch(device.compile({text}).pipeline("each"));
  expect_result(launch.buffer(0, out).buffer(1, upload(device, std::vector{0.1})).threads({1}), out, expected);
}

}  // namespace

std::vector<Case> kernel_cases() {
  return {{"function_constants", function_constants},
          {"optional_arguments", optional_arguments},
          {"reflection", reflection},
          {"includes_and_macros", includes_and_macros},
          {"compiler_messages", compiler_messages},
          {"library_file", library_file},
          {"simd_functions", simd_functions},
          {"simdgroup_matrices", simdgroup_matrices},
          {"atomics", atomics},
          {"safe_math", safe_math},
          {"half_and_bfloat", half_and_bfloat},
          {"software_float64", software_float64}};
}

}  // namespace metalloid::cases
