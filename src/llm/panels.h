// The CPU's form of a matrix: panels of `kPanelRows` rows, in which each lane has a row.
#pragma once

#include "llm/projection.h"

namespace metalloid::llm {

/// The shape in kernels/llm/block_product.h that suits the processor.
struct Block {
  explicit Block(const Device& device);

  std::map<std::string, Macro> macros() const { return {{"BLOCK_ROWS", rows}, {"BLOCK_VECTORS", vectors}}; }

  std::int64_t rows = 16;
  std::int64_t vectors = 6;
};

/// Reorders a matrix on the CPU in its own memory, once the work that writes it is done.
void arrange_in_panels(Matrix& matrix);

// As `project` and `embed`, for matrices in panels.

void project_panels(Encoder& encoder, const Projection& projection);
void embed_panels(Encoder& encoder, const Matrix& embedding, float scale, const Tensor& tokens,
                  std::int64_t token_stride, const Tensor& output);

}  // namespace metalloid::llm
