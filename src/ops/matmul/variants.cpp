#include "ops/matmul/variants.h"

#include "ops/matmul/hopper.h"
#include "ops/matmul/tiles.h"
#include "ops/support/checks.h"

#include <algorithm>

namespace metalloid::ops {
namespace {

/// A call's matrices, each with the shape (batch..., rows, columns).
struct Matrices {
  Product product;
  std::array<std::optional<Layout>, kRoles> layouts = {};
};

/// As `Planner::input` will give it.
Layout forward_layout(Layout layout) {
  if (std::ranges::any_of(layout.strides, [](std::int64_t stride) { return stride < 0; })) {
    layout.strides = tensor::row_major(layout.shape);
  }
  return layout;
}

void add_axis(Layout& layout, std::ptrdiff_t from_end) {
  layout.shape.insert(layout.shape.end() - from_end, 1);
  layout.strides.insert(layout.strides.end() - from_end, 0);
}

void swap_last_axes(Layout& layout) {
  std::iter_swap(layout.shape.end() - 1, layout.shape.end() - 2);
  std::iter_swap(layout.strides.end() - 1, layout.strides.end() - 2);
}

void broadcast(const OpProblem& problem, Layout& layout, const Shape& shape) {
  layout = {shape, layout.dtype, tensor::broadcast_strides(problem.op, layout, shape)};
}

Matrices matrices_of(const OpProblem& problem, const ProductCall& call) {
  Matrices all{
      {.dtype = problem.outputs[0].dtype, .alpha = call.alpha, .beta = call.beta, .activation = call.activation}};
  for (std::size_t role = 0; role < kOut; ++role) {
    if (const auto input = call.inputs[role]) all.layouts[role] = forward_layout(problem.input(*input));
  }
  all.layouts[kOut] = problem.outputs[0];
  // As in BLAS, a factor of 0 means that its matrices are not read.
  if (call.beta.as<double>() == 0) all.layouts[kC].reset();

  Layout& a = *all.layouts[kA];
  Layout& b = *all.layouts[kB];
  const Layout& out = *all.layouts[kOut];
  const bool a_is_vector = a.shape.size() == 1;
  const bool b_is_vector = b.shape.size() == 1;
  if (a_is_vector) add_axis(a, 1);
  if (b_is_vector) add_axis(b, 0);
  if (call.transposes_a && !a_is_vector) swap_last_axes(a);
  if (call.transposes_b && !b_is_vector) swap_last_axes(b);
  for (const Role role : {kC, kBias, kOut}) {
    std::optional<Layout>& layout = all.layouts[role];
    if (!layout) continue;
    broadcast(problem, *layout, problem.outputs[0].shape);
    if (b_is_vector) add_axis(*layout, 0);
    if (a_is_vector) add_axis(*layout, 1);
  }
  for (Layout* layout : {&a, &b}) {
    Shape shape = out.shape;
    std::copy(layout->shape.end() - 2, layout->shape.end(), shape.end() - 2);
    broadcast(problem, *layout, shape);
  }
  return all;
}

/// Merges the batch's axes, and makes the last one part of the rows if all its products share `b`.
Product simplify(const Matrices& all) {
  Product product = all.product;
  std::vector<Strides*> batch_strides;
  for (std::size_t role = 0; role < kRoles; ++role) {
    const std::optional<Layout>& layout = all.layouts[role];
    if (!layout) continue;
    const std::size_t rank = layout->shape.size() - 2;
    product.strides[role] = {
        {layout->strides.begin(), layout->strides.end() - 2}, layout->strides[rank], layout->strides[rank + 1]};
    batch_strides.push_back(&product.strides[role].batch);
    if (role == kA) product.k = layout->shape[rank + 1];
    if (role != kOut) continue;
    product.batch.assign(layout->shape.begin(), layout->shape.end() - 2);
    product.m = layout->shape[rank];
    product.n = layout->shape[rank + 1];
  }
  if (product.k == 0 || product.alpha.as<double>() == 0) {
    product.k = 0;
    product.alpha = 0;
  }
  merge_axes(product.batch, batch_strides);

  const auto continues_rows = [&](Role role) {
    const MatrixStrides& strides = product.strides[role];
    return strides.batch.empty() || product.m == 1 || strides.batch.back() == strides.row * product.m;
  };
  const std::int64_t last = product.batch.back();
  const bool folds =
      product.strides[kB].batch.back() == 0 && std::ranges::all_of(std::array{kA, kC, kBias, kOut}, continues_rows);
  if (last != 1 && !folds) return product;
  for (std::size_t role = 0; role < kRoles; ++role) {
    MatrixStrides& strides = product.strides[role];
    if (strides.batch.empty()) continue;
    if (product.m == 1 && last != 1 && role != kB) strides.row = strides.batch.back();
    strides.batch.pop_back();
  }
  product.m *= last;
  product.batch.pop_back();
  return product;
}

/// A batch with more axes than a kernel walks is made dense, which merges them. Returns whether it was.
bool flatten_long_batch(Matrices& all) {
  if (simplify(all).batch.size() <= kBatchAxes) return false;
  for (std::optional<Layout>& layout : all.layouts) {
    if (layout) layout->strides = tensor::row_major(layout->shape);
  }
  return true;
}

Product product_of(const OpProblem& problem, const ProductCall& call) {
  Matrices all = matrices_of(problem, call);
  flatten_long_batch(all);
  return simplify(all);
}

BoundProduct bind(Planner& planner, const ProductCall& call) {
  const Matrices given = matrices_of(planner.problem(), call);
  Matrices all = given;
  const bool is_flattened = flatten_long_batch(all);
  BoundProduct product{simplify(all)};
  for (std::size_t role = 0; role < kOut; ++role) {
    const std::optional<Layout>& layout = given.layouts[role];
    const std::optional<std::size_t> index = call.inputs[role];
    if (!layout || !index) continue;
    const Operand input = planner.input(*index);
    product.operands[role] = is_flattened ? planner.contiguous(input.view(layout->shape, layout->strides)) : input;
  }
  product.operands[kOut] = planner.output(0);
  return product;
}

void launch_basic(Planner& planner, const BoundProduct& product) {
  const std::uint32_t threads = threadgroup_setting(planner, 256);
  launch_product(planner, product,
                 {.launch = kernel_named("matmul/basic.metal", "gemm_basic", threads), .jobs_in_group = threads});
}

template <TileUnit Unit>
void launch_tiled(Planner& planner, const BoundProduct& product) {
  const OpProblem& problem = planner.problem();
  launch_tiles(planner, product, Unit, matrix_form(problem, product, kA, Unit), matrix_form(problem, product, kB, Unit),
               kernel_named("matmul/tiles.metal", "gemm_tiles"));
}

using Test = bool (*)(const OpProblem&, const Product&);

bool always(const OpProblem& /*problem*/, const Product& /*product*/) { return true; }

bool has_vector(const OpProblem& /*problem*/, const Product& product) { return product.m == 1 || product.n == 1; }

bool has_vector_and_columns(const OpProblem& problem, const Product& product) {
  return has_vector(problem, product) && has_dense_columns(product);
}

/// `matvec_columns` gives each product of a batch a whole threadgroup.
bool fills_columns(const OpProblem& /*problem*/, const Product& product) {
  return product.batch.empty() || product.m * product.n >= 32 || product.k >= 256;
}

/// Otherwise most of each tile would be padding.
bool fills_tiles(const OpProblem& /*problem*/, const Product& product) {
  return product.m * product.n >= 256 || product.k >= 512;
}

}  // namespace

std::vector<OpVariant> product_variants(const ProductReader& read, bool takes_matrices) {
  const auto variant = [&read](const char* name, const std::function<void(Planner&, const BoundProduct&)>& launch,
                               Test supports, Test suits) {
    const auto asking = [&read](Test test) {
      return [read, test](const OpProblem& problem) { return test(problem, product_of(problem, read(problem))); };
    };
    const auto plan = [read, launch](Planner& planner) {
      const BoundProduct product = bind(planner, read(planner.problem()));
      // With nothing to multiply, the other kernels have no element that they can safely load.
      if (product.k == 0) return launch_basic(planner, product);
      return launch(planner, product);
    };
    return OpVariant{name, plan, asking(supports), asking(suits)};
  };
  std::vector<OpVariant> variants{
      variant("matvec_rows", launch_matvec_rows, has_vector, always),
      variant("hopper", launch_hopper, supports_hopper, fills_tiles),
      variant("packed", launch_packed, supports_packing, is_worth_packing),
      variant(
          "simdgroup_matrix", launch_tiled<TileUnit::simdgroup_matrix>,
          [](const OpProblem& problem, const Product& product) {
            return supports_tiles(problem, product.dtype, TileUnit::simdgroup_matrix);
          },
          [](const OpProblem& problem, const Product& product) {
            return prefers_simdgroup_matrix(problem, product.dtype) &&
                   (problem.half_precision || fills_tiles(problem, product));
          }),
      variant(
          "tiled", launch_tiled<TileUnit::registers>,
          [](const OpProblem& problem, const Product& product) {
            return supports_tiles(problem, product.dtype, TileUnit::registers);
          },
          fills_tiles),
      variant("basic", launch_basic, always, always),
  };
  if (takes_matrices) {
    variants.insert(variants.begin(),
                    variant("matvec_columns", launch_matvec_columns, has_vector_and_columns, fills_columns));
  }
  return variants;
}

}  // namespace metalloid::ops
