// All that a figure shows of a real tensor, from one pass over it.
//
// The tensor is taken as a matrix, [first axis, the rest], and that is divided into cells. A vector
// is one column, so each cell is a stretch of the vector.
#pragma once

#include <vector>

#include "base/checked.h"
#include "measure/passes.h"

namespace stfs::figure {

// One axis of the matrix. Cells of unequal sizes would show as stripes, so only the last is short.
struct Division {
  Division(uint64_t count, uint64_t most_cells)
      : elements(count),
        per_cell(std::max<uint64_t>(divide_up(count, most_cells), 1)),
        cells(divide_up(count, per_cell)) {}

  uint64_t span() const { return cells * per_cell; }

  uint64_t elements;
  uint64_t per_cell;
  uint64_t cells;
};

struct Cells {
  explicit Cells(const Layout& layout);

  bool are_elements() const { return rows.per_cell == 1 && columns.per_cell == 1; }

  Division rows;
  Division columns;
  bool is_line;  // At most one axis is longer than 1.
};

struct Overview {
  Statistics statistics;
  std::optional<Extremes> extremes;
  std::optional<Shape> a_nonfinite_at;

  // For a matrix, row by row: the largest magnitude in each cell, or the value of a single element.
  std::vector<double> cells;
  // For a line: each cell's statistics.
  std::vector<Statistics> stretches;

  std::vector<double> sample;  // Finite values from all over the tensor; all of them, if few.
};

Overview overview_of(Tensor tensor);

}  // namespace stfs::figure
