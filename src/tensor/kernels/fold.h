// Folds the middle axis of an array of doubles into running totals.
#pragma once

#include <cstddef>

namespace stfs {

// Under either fold, a NaN makes its total NaN.
enum class Fold { sum_of_squares, largest_magnitude };

struct FoldShape {
  size_t outer;
  size_t folded;
  size_t inner;
};

// Folds each `values[i][...][k]` into `totals[i][k]`, from first to last. Totals start at 0.
void fold_columns(Fold fold, const double* values, FoldShape shape, double* totals);

// The same where `inner` is 1. It is much faster there, but adds in another order.
void fold_rows(Fold fold, const double* values, size_t rows, size_t length, double* totals);

}  // namespace stfs
