// The first stage of the SVD: scaling, and Householder's QR with column pivoting. svd.h lists the macros.
#include "svd.h"

kernel void svd_measure(device const ELEMENT* input, device atomic_int* largest, constant Sizes& sizes,
                        uint3 group [[threadgroup_position_in_grid]], uint local [[thread_index_in_threadgroup]]) {
  threadgroup int partials[kSimdGroupsInTeam];
  const Index rows = Index(sizes.rows);
  const Task task = task_of(group, local, Index(sizes.matrices), Index(sizes.columns));
  // The order does not matter here, so a team takes elements that lie together.
  input += (task.matrix * Index(sizes.columns) + task.column) * rows;
  int top = 0;
  for (Index first = 0; first < rows; first += LANES) {
    const Index row = first + Index(local % LANES);
    if (row < rows) top = max(top, top_word(input[row]) & INT_MAX);
  }
  top = over_team<Largest>(top, partials, local);
  if (local % LANES == 0) atomic_fetch_max_explicit(largest + task.matrix, top, memory_order_relaxed);
}

// Copies each column, scaled, and finds its squared norm. A matrix that is not finite goes on as zeros.
kernel void svd_load(device const ELEMENT* input, device const int* largest, device Real* work, device Real* squares,
                     constant Sizes& sizes, constant Strides& strides, uint3 group [[threadgroup_position_in_grid]],
                     uint local [[thread_index_in_threadgroup]]) {
  threadgroup Real partials[kSimdGroupsInTeam];
  const Index rows = Index(sizes.rows);
  const Index columns = Index(sizes.columns);
  const Task task = task_of(group, local, Index(sizes.matrices), columns);
  const int top = largest[task.matrix];
  input += task.matrix * rows * columns + task.column * Index(strides.column);
  work += (task.matrix * columns + task.column) * Index(sizes.padded_rows);

  Real square = Real(0);
  UNROLLED(1)
  for (Index first = 0; first < Index(sizes.padded_rows); first += LANES) {
    const Index row = first + Index(local % LANES);
    Real value = Real(0);
    if (row < rows && is_all_finite(top)) value = ldexp(Real(input[row * Index(strides.row)]), scaling_exponent(top));
    if (task.is_live) work[row] = value;
    square = fma(value, value, square);
  }
  square = over_team<Sum>(square, partials, local);
  if (task.is_live && local % LANES == 0) squares[2 * task.matrix * columns + task.column] = square;
}

// The first of the columns with the largest norm. Those that have been pivots have a negative one.
inline Index find_pivot(device const Real* squares, Index columns, threadgroup int* partials, uint local) {
  int top = -1;
  int place = 0;
  for (Index first = 0; first < columns; first += LANES) {
    const Index column = min(first + Index(local % LANES), columns - 1);
    const int word = top_word(squares[column]);
    place = word > top ? int(column) : place;
    top = max(top, word);
  }
  const bool is_best = top == over_team<Largest>(top, partials, local);
  return -over_team<Largest>(is_best ? -place : INT_MIN, partials, local);
}

struct Steps {
  long first;
  long last;
  // The threadgroups that share a matrix. If there are several, a launch takes one step.
  long slices;
};

// Step k reflects the columns that are left, and writes row k of R as column k of `rotated`. No column is moved.
// `squares` has two sets of the norms below row k, which the steps read and write in turn.
//
// A pivot that counts as zero is replaced by a tiny one. R then has full rank, so the rotations make a whole basis of
// it.
kernel void svd_reflect(device Real* work, device Real* squares, device int* pivots, device Reflector* reflectors,
                        device Real* rotated, constant Sizes& sizes, constant Steps& steps,
                        uint3 group [[threadgroup_position_in_grid]], uint local [[thread_index_in_threadgroup]]) {
  threadgroup Real partials[kSimdGroupsInTeam];
  threadgroup int word_partials[kSimdGroupsInTeam];
  const Index columns = Index(sizes.columns);
  const Index padded_rows = Index(sizes.padded_rows);
  const Index slices = Index(steps.slices);
  const Index matrix = flat_group(group) / slices;
  if (matrix >= Index(sizes.matrices)) return;
  const Index lane = Index(local % LANES);
  const Real least_pivot = ldexp(Real(1), kFloorExponent);
  work += matrix * columns * padded_rows;
  squares += 2 * matrix * columns;

  for (Index step = Index(steps.first); step < Index(steps.last); ++step) {
    device const Real* old_squares = squares + (step & 1) * columns;
    device Real* new_squares = squares + (~step & 1) * columns;
    device Real* r_row = rotated + (matrix * Index(sizes.padded_columns) + step) * Index(sizes.height);

    const Index pivot = find_pivot(old_squares, columns, word_partials, local);
    device const Real* pivot_column = work + pivot * padded_rows;
    const Real norm = precise::sqrt(Real(old_squares[pivot]));
    const bool is_null = norm < least_pivot;
    const Real diagonal = is_null ? least_pivot : -copysign(norm, Real(pivot_column[step]));
    const Real head = pivot_column[step] - diagonal;
    const Real factor = is_null ? Real(0) : Real(1) / (diagonal * head);

    for (Index first = flat_group(group) % slices * kTeams; first < columns; first += slices * kTeams) {
      const bool is_live = first + Index(local / LANES) < columns;
      const Index column = min(first + Index(local / LANES), columns - 1);
      const bool is_left = is_live && column != pivot && top_word(old_squares[column]) >= 0;
      device Real* elements = work + column * padded_rows;

      Real product = Real(0);
      if (is_left) product = reflector_product(pivot_column, head, elements, step, padded_rows, lane);
      const Real weight = factor * over_team<Sum>(product, partials, local);
      Real square = Real(0);
      Real on_row = column == pivot ? diagonal : Real(0);
      if (is_left) {
        UNROLLED(4)
        for (Index top = step - step % LANES; top < padded_rows; top += LANES) {
          const Index row = top + lane;
          const Real value = fma(reflector_element(pivot_column, head, step, row), weight, Real(elements[row]));
          elements[row] = value;
          square = row > step ? fma(value, value, square) : square;
          on_row = row == step && !is_null ? value : on_row;
        }
      }
      square = over_team<Sum>(square, partials, local);

      if (!is_live || lane != step % LANES) continue;
      new_squares[column] = is_left ? square : Real(-1);
      r_row[column] = on_row;
      if (column != pivot) continue;
      pivots[matrix * columns + step] = int(pivot);
      reflectors[matrix * columns + step] = Reflector{head, factor};
      if (sizes.height > sizes.upper_height) r_row[Index(sizes.upper_height) + step] = Real(1);
    }
    threadgroup_barrier(mem_flags::mem_device);
  }
}
