// The panels of a figure. Each draws into a frame, and puts its labels around that.
#pragma once

#include <cmath>

#include "render/figure/canvas.h"
#include "render/figure/overview.h"

namespace stfs::figure {

struct Subject {
  Shape shape;
  Cells cells;
  Overview overview;
};

void draw_matrix(Canvas& canvas, const Frame& frame, const Subject& subject);
void draw_line(Canvas& canvas, const Frame& frame, const Subject& subject);

// The tensor has a finite value.
void draw_histogram(Canvas& canvas, const Frame& frame, const Overview& overview);

// What the three panels share.

inline constexpr std::string_view grey = R"(fill="#666")";
inline constexpr std::string_view nonfinite_mark = R"(fill="#00e600" stroke="#050")";
inline constexpr size_t most_nonfinite_marks = 64;

// The value that this share of the values lie below. Reorders `values`.
inline double quantile(std::vector<double>& values, double share) {
  const auto chosen = values.begin() + std::llround(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), chosen, values.end());
  return *chosen;
}

// A line above a frame, which says how to read it.
void draw_caption(Canvas& canvas, const Frame& frame, std::string_view text);

// Rings round the smallest and the largest value, each with a label.
void mark_extremes(Canvas& canvas, const Frame& frame, const Statistics& statistics, Point min,
                   Point max);

}  // namespace stfs::figure
