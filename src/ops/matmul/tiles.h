// The host's side of kernels/matmul/tile_product.h, for products and for convolutions.
#pragma once

#include "ops/matmul/product.h"

namespace metalloid::ops {

/// What multiplies the tiles.
enum class TileUnit : std::uint8_t { registers, simdgroup_matrix };

bool supports_tiles(const OpProblem& problem, DType dtype, TileUnit unit);
/// Whether simdgroup_matrix is the faster unit, or the caller has asked for half precision.
bool prefers_simdgroup_matrix(const OpProblem& problem, DType dtype);

/// How one operand is read. See kernels/matmul/tile_copy.h.
struct SourceForm {
  bool along_inner = true;
  std::int64_t width = 1;
  bool is_dense = false;
};

/// The width of the packs that a tile is copied in, where its source allows any.
std::int64_t tile_pack_width(const OpProblem& problem, DType dtype, TileUnit unit);
/// `role` is kA or kB.
SourceForm matrix_form(const OpProblem& problem, const BoundProduct& product, Role role, TileUnit unit);

/// Chooses the tile and the split, and launches. `kernel` has its file, its name, and macros and arguments of its own.
void launch_tiles(Planner& planner, const BoundProduct& product, TileUnit unit, SourceForm a, SourceForm b,
                  BuiltinLaunch kernel);

}  // namespace metalloid::ops
