// The last stage of the SVD: the values in order, and their vectors. svd.h lists the macros.
#include "../ops/bad_index.h"
#include "svd.h"

// The norms of the rotated columns. Those of a matrix that has failed are NaN.
kernel void svd_norms(device const Real* rotated, device const int* largest, device const int* unsettled,
                      device Real* norms, constant Sizes& sizes, device BadIndex& note, constant uint& site,
                      uint3 group [[threadgroup_position_in_grid]], uint local [[thread_index_in_threadgroup]]) {
  threadgroup Real partials[kSimdGroupsInTeam];
  const Index columns = Index(sizes.columns);
  const Task task = task_of(group, local, Index(sizes.matrices), columns);
  rotated += (task.matrix * Index(sizes.padded_columns) + task.column) * Index(sizes.height);
  Real square = Real(0);
  UNROLLED(1)
  for (Index first = 0; first < columns; first += LANES) {
    const Index row = first + Index(local % LANES);
    const Real value = row < columns ? Real(rotated[row]) : Real(0);
    square = fma(value, value, square);
  }
  square = over_team<Sum>(square, partials, local);
  if (!task.is_live || local % LANES != 0) return;

  const bool is_finite = is_all_finite(largest[task.matrix]);
  const bool has_converged = unsettled[task.matrix] == 0 && square > Real(0);
  if (!is_finite || !has_converged) report_bad_index(note, site, task.matrix, is_finite ? kNotConverged : kNotFinite);
  norms[task.matrix * columns + task.column] = is_finite && has_converged ? precise::sqrt(square) : Real(NAN);
}

// How many of a matrix's columns come before this one. A NaN is the largest, so each place is taken once.
inline Index place_of(device const Real* norms, Index columns, Index column, threadgroup int* partials, uint local) {
  const Real own = norms[column];
  int before = 0;
  UNROLLED(1)
  for (Index first = 0; first < columns; first += LANES) {
    const Index other = first + Index(local % LANES);
    const Real norm = norms[min(other, columns - 1)];
    const bool is_level = norm == own || (isnan(norm) && isnan(own));
    before += int(other < columns && (is_level ? other < column : isnan(norm) || norm > own));
  }
  return over_team<Sum>(before, partials, local);
}

// A norm that comes of a replaced pivot stands for zero.
inline ELEMENT singular_value(Real norm, int largest) {
  return ELEMENT(norm < ldexp(Real(2), kFloorExponent) ? Real(0) : ldexp(norm, -scaling_exponent(largest)));
}

kernel void svd_values(device const Real* norms, device const int* largest, device ELEMENT* values,
                       constant Sizes& sizes, uint3 group [[threadgroup_position_in_grid]],
                       uint local [[thread_index_in_threadgroup]]) {
  threadgroup int partials[kSimdGroupsInTeam];
  const Index columns = Index(sizes.columns);
  const Task task = task_of(group, local, Index(sizes.matrices), columns);
  norms += task.matrix * columns;
  const Index place = place_of(norms, columns, task.column, partials, local);
  if (!task.is_live || local % LANES != 0) return;
  values[task.matrix * columns + place] = singular_value(norms[task.column], largest[task.matrix]);
}

struct Vectors {
  // `columns`, or for full matrices `rows`.
  long left_count;
  Strides left;
  Strides right;
};

// A right vector is a rotated column over its norm. A left one is the reflections, last first, of the rotations'
// column or of a further unit vector. A thread keeps to its own rows of `scratch`.
kernel void svd_vectors(device const Real* rotated, device const Real* norms, device const Real* work,
                        device const int* pivots, device const Reflector* reflectors, device Real* scratch,
                        device ELEMENT* left, device ELEMENT* right, constant Sizes& sizes, constant Vectors& vectors,
                        uint3 group [[threadgroup_position_in_grid]], uint local [[thread_index_in_threadgroup]]) {
  threadgroup Real partials[kSimdGroupsInTeam];
  threadgroup int word_partials[kSimdGroupsInTeam];
  const Index rows = Index(sizes.rows);
  const Index columns = Index(sizes.columns);
  const Index padded_rows = Index(sizes.padded_rows);
  const Index left_count = Index(vectors.left_count);
  const Index lane = Index(local % LANES);
  const Task task = task_of(group, local, Index(sizes.matrices), left_count);
  const bool has_value = task.column < columns;
  const Index source = min(task.column, columns - 1);
  norms += task.matrix * columns;
  const Index rank = place_of(norms, columns, source, word_partials, local);
  const Index place = has_value ? rank : task.column;

  rotated += (task.matrix * Index(sizes.padded_columns) + source) * Index(sizes.height);
  scratch += (task.matrix * left_count + task.column) * padded_rows;
  left += task.matrix * rows * left_count + place * Index(vectors.left.column);
  right += (task.matrix * columns * columns) + rank * Index(vectors.right.column);
  const Real norm = norms[source];
  UNROLLED(1)
  for (Index first = 0; first < padded_rows; first += LANES) {
    const Index row = first + lane;
    Real value = row == task.column ? Real(1) : Real(0);
    if (task.is_live && has_value && row < columns) {
      right[row * Index(vectors.right.row)] = ELEMENT(rotated[row] / norm);
      value = rotated[Index(sizes.upper_height) + row];
    }
    if (task.is_live) scratch[row] = isnan(norm) ? norm : value;
  }

  for (Index step = columns - 1; step >= 0; --step) {
    const Reflector reflector = reflectors[task.matrix * columns + step];
    device const Real* pivot_column =
        work + (task.matrix * columns + pivots[task.matrix * columns + step]) * padded_rows;
    Real product = Real(0);
    if (task.is_live) product = reflector_product(pivot_column, reflector.head, scratch, step, padded_rows, lane);
    const Real weight = reflector.factor * over_team<Sum>(product, partials, local);
    if (!task.is_live) continue;
    UNROLLED(4)
    for (Index first = step - step % LANES; first < padded_rows; first += LANES) {
      const Index row = first + lane;
      scratch[row] = fma(reflector_element(pivot_column, reflector.head, step, row), weight, Real(scratch[row]));
    }
  }

  UNROLLED(1)
  for (Index first = 0; first < rows; first += LANES) {
    const Index row = first + lane;
    if (task.is_live && row < rows) left[row * Index(vectors.left.row)] = ELEMENT(scratch[row]);
  }
}
