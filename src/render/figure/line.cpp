#include <fmt/core.h>

#include <numeric>

#include "render/figure/panels.h"

namespace stfs::figure {

void draw_line(Canvas& canvas, const Frame& frame, const Subject& subject) {
  const Division& stretches = subject.cells.rows;
  const Overview& overview = subject.overview;
  const Statistics& all = overview.statistics;
  const long double margin = (all.max - all.min) / 20;
  const Ruler across{-0.5L, stretches.span() - 0.5L, frame.left, frame.right()};
  const Ruler up = all.finite() == 0
                       ? Ruler{0, 0, frame.bottom(), frame.top}
                       : Ruler{all.min - margin, all.max + margin, frame.bottom(), frame.top};

  std::string line;
  std::string gaps;
  bool is_joined = false;
  for (size_t i = 0; i < overview.stretches.size(); ++i) {
    const Statistics& stretch = overview.stretches[i];
    const double x = across.place_of((i + 0.5L) * stretches.per_cell - 0.5L);
    if (stretch.first_nonfinite) gaps += fmt::format("M{:.1f} {}V{}", x, frame.top, frame.bottom());
    if (stretch.finite() > 0) {
      line += fmt::format("{}{:.1f} {:.1f}V{:.1f}", is_joined ? 'L' : 'M', x,
                          up.place_of(stretch.min), up.place_of(stretch.max));
    }
    is_joined = stretch.finite() > 0;
  }
  canvas.path(gaps, R"(stroke="#00e600" stroke-width="2")");
  canvas.path(line, fmt::format(R"(fill="none" stroke="#2a62a8" stroke-width="{}" )"
                                R"(stroke-linecap="round" stroke-linejoin="round")",
                                stretches.cells > 64 ? 1 : 3));

  for (const long double i : across.ticks(1))
    canvas.tick_below(frame, across.place_of(i), number_text(i));
  if (all.finite() > 0) {
    for (const long double v : up.ticks()) canvas.tick_left(frame, up.place_of(v), number_text(v));
  }
  canvas.axis_titles(frame, "position", "value");
  draw_caption(canvas, frame,
               stretches.per_cell == 1
                   ? "The line joins the values in order."
                   : fmt::format("Each stroke spans the smallest and the largest of {} values.",
                                 stretches.per_cell));
  if (!overview.extremes) return;
  // Only one of a position's numbers can be above 0.
  const auto point_of = [&](const Shape& at, long double value) {
    return Point{across.place_of(std::reduce(at.begin(), at.end())), up.place_of(value)};
  };
  mark_extremes(canvas, frame, all, point_of(overview.extremes->min_at, all.min),
                point_of(overview.extremes->max_at, all.max));
}

}  // namespace stfs::figure
