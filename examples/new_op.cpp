// Adds one op to the registry, as docs/adding-an-op.md describes: swiglu(gate, up) = silu(gate) * up.
#include <metalloid/op_definition.hpp>
#include <metalloid/profiler.hpp>

#include <cstdint>
#include <iostream>
#include <string>

namespace {

using namespace metalloid;

constexpr const char* kSource = R"(
  #include <metal_stdlib>
  using namespace metal;

  kernel void swiglu(const device T* gate, const device T* up, device T* out, constant uint& size,
                     uint i [[thread_position_in_grid]]) {
    if (i >= size) return;
    const float g = gate[i];
    out[i] = T(g / (1 + exp(-g)) * up[i]);
  }
)";

std::vector<Layout> infer(const OpProblem& problem) {
  const Layout& gate = problem.input(0);
  if (gate.dtype != DType::float32 && gate.dtype != DType::float16) {
    problem.refuse("expected float32 or float16, but got " + std::string(to_string(gate.dtype)));
  }
  if (problem.input(1).shape != gate.shape) problem.refuse("expected gate and up to have one shape");
  return {{gate.shape, gate.dtype}};
}

bool fits_32_bits(const OpProblem& problem) {
  std::int64_t size = 1;
  for (const std::int64_t extent : problem.input(0).shape) size *= extent;
  return size < INT32_MAX;
}

void plan(Planner& planner) {
  const Operand gate = planner.contiguous(planner.input(0));
  const Operand up = planner.contiguous(planner.input(1), gate.dtype());
  const auto size = static_cast<std::uint32_t>(gate.size());
  const auto threads = static_cast<std::uint32_t>(planner.setting("threadgroup", 256, {64, 128, 256, 512}));
  planner.launch({.source = {kSource, "swiglu.metal"},
                  .kernel = "swiglu",
                  .arguments = {gate, up, planner.output(0), Bytes::of(size)},
                  .groups = {(size + threads - 1) / threads},
                  .threadgroup = {threads},
                  .options = {.defines = {{"T", gate.dtype() == DType::float32 ? "float" : "half"}}}});
}

}  // namespace

int main() try {
  const Op swiglu = register_op({.name = "swiglu",
                                 .inputs = {{"gate"}, {"up"}},
                                 .attributes = {},
                                 .infer = infer,
                                 .variants = {{.name = "plain", .plan = plan, .supports = fits_32_bits}}});

  const Profiler profiler([](const ProfileRecord& record) {
    if (!record.op.empty()) std::cout << record.op << '/' << record.variant << " ran " << record.name << '\n';
  });
  const Tensor gate = Tensor::from_vector<float>({0, 20, 30}, {3});
  const Tensor up = Tensor::from_vector<float>({5, 2, -1}, {3});
  const Tensor out = swiglu({gate, up})[0];
  profiler.flush();
  for (const float value : out.to_vector<float>()) std::cout << value << '\n';
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
