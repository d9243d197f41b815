// Gradients of the singular value decomposition.
#include "autograd/rule.h"

#include <algorithm>

namespace metalloid::autograd {
namespace {

Tensor transposed(const Tensor& x) { return x.transpose(-1, -2); }

void singular_values(Step& step) {
  step.give(0, [&] {
    const std::vector<Tensor> factors = step.call_all("svd", {step.input(0)}, {{"full_matrices", false}});
    return step.matmul(step.mul(factors[0], step.gradient().unsqueeze(-2)), factors[2]);
  });
}

/// What the gradient of the left vectors `u` gives to A = u diag(s) vh. It is not finite if two values are equal.
Tensor through_vectors(const Step& step, const Tensor& gradient, const Tensor& u, const Tensor& s, const Tensor& vh) {
  const Tensor row = s.unsqueeze(-2);
  const Tensor column = s.unsqueeze(-1);
  const Tensor positions = step.iota(s.shape().back());
  const Tensor gaps = step.where(step.call("eq", {positions, positions.unsqueeze(1)}), 1.0,
                                 step.mul(step.sub(row, column), step.add(row, column)));
  const Tensor inside = step.matmul(transposed(u), gradient);
  Tensor left = step.matmul(u, step.mul(step.div(step.sub(inside, transposed(inside)), gaps), row));
  if (u.shape()[u.ndim() - 2] > u.shape().back()) {
    left = step.add(left, step.div(step.sub(gradient, step.matmul(u, inside)), row));
  }
  return step.matmul(left, vh);
}

void decomposition(Step& step) {
  const Tensor& s = step.output(1);
  const std::int64_t count = s.shape().back();
  const Tensor u = step.output(0).slice(-1, 0, count);
  const Tensor vh = step.output(2).slice(-2, 0, count);
  const auto& of_u = step.cotangents[0];
  const auto& of_s = step.cotangents[1];
  const auto& of_vh = step.cotangents[2];
  if ((of_u && of_u->shape() != u.shape()) || (of_vh && of_vh->shape() != vh.shape())) {
    step.refuse("for the vectors that complete a basis: pass full_matrices=False");
  }
  step.give(0, [&] {
    Tensor sum = step.constant(step.shape(0), 0, s.dtype());
    if (of_s) sum = step.matmul(step.mul(u, of_s->unsqueeze(-2)), vh);
    if (of_u) sum = step.add(sum, through_vectors(step, *of_u, u, s, vh));
    if (of_vh)
      sum = step.add(sum, transposed(through_vectors(step, transposed(*of_vh), transposed(vh), s, transposed(u))));
    return sum;
  });
}

}  // namespace

Rules linalg_rules() { return {{{"svdvals"}, {kInput0}, singular_values}, {{"svd"}, {kAllOutputs}, decomposition, 3}}; }

}  // namespace metalloid::autograd
