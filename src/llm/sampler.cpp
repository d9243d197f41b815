#include "llm/sampler.h"

namespace metalloid::llm {
namespace {

// As in kernels/llm/runs.h.
constexpr std::int64_t kRunLength = 256;
constexpr std::int64_t kSummaryFloats = 2;

}  // namespace

void choose_tokens(Encoder& encoder, const Tensor& logits, const Tensor& sequences, bool all_greedy) {
  const auto rows = static_cast<std::uint32_t>(logits.shape()[0]);
  const std::int64_t vocabulary = logits.shape()[1];
  const std::int64_t runs = ceil_div(vocabulary, kRunLength);
  const Tensor summaries = encoder.scratch("run summaries", {rows, runs, kSummaryFloats}, DType::float32);

  const std::uint32_t threads = encoder.for_gpu() ? 256 : 32;
  const std::int64_t simd_runs = encoder.for_gpu() ? 1 : 64;
  encoder.launch({.kernel = "summarize_runs",
                  .macros = {{"VOCABULARY", vocabulary}, {"SAMPLES", !all_greedy}, {"SIMD_RUNS", simd_runs}},
                  .arguments = {logits, sequences, summaries},
                  .groups = {groups_for(runs, simd_runs * threads / 32), rows},
                  .threads = threads});

  // Top-p may have one threadgroup read most of the row again.
  encoder.launch({.kernel = "choose_token",
                  .macros = {{"VOCABULARY", vocabulary}, {"SAMPLES", !all_greedy}},
                  .arguments = {logits, sequences, summaries},
                  .groups = {rows},
                  .threads = encoder.for_gpu() && !all_greedy ? 1024 : threads});
}

}  // namespace metalloid::llm
