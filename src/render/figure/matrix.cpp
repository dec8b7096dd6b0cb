#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "base/text.h"
#include "render/figure/panels.h"
#include "render/palettes.h"

namespace stfs::figure {
namespace {

// Single elements have their sign, on a linear scale that outliers do not set. The peaks of larger
// cells have a logarithmic scale, which reaches the highest and still shows the others' structure.
class ColourScale {
 public:
  explicit ColourScale(const Subject& subject) : is_signed_(subject.cells.are_elements()) {
    std::vector<double> magnitudes;
    magnitudes.reserve(subject.overview.cells.size());
    for (const double value : subject.overview.cells) {
      if (std::isfinite(value) && value != 0) magnitudes.push_back(std::abs(value));
    }
    if (magnitudes.empty()) magnitudes.push_back(1);
    largest_ = std::ranges::max(magnitudes);
    high_ = is_signed_ ? quantile(magnitudes, 0.99) : largest_;
    if (is_signed_) return;
    // The floor is well below the top, so that equal cells differ from those that are zero.
    log_low_ = std::min(std::log10(quantile(magnitudes, 0.1)), std::log10(high_) - 0.3);
    places_per_decade_ = darkest_place / (std::log10(high_) - log_low_);
  }

  const Palette& palette() const { return is_signed_ ? signed_palette() : magnitude_palette(); }

  uint8_t place_of(double value) const {
    if (!std::isfinite(value)) return nonfinite_place;
    if (is_signed_) return signed_place(value / high_);
    return static_cast<uint8_t>(
        std::clamp<double>((std::log10(value) - log_low_) * places_per_decade_, 0, darkest_place));
  }

  void draw(Canvas& canvas, const Frame& bar) const {
    Picture shades{1, darkest_place + 1, std::vector<uint8_t>(darkest_place + 1)};
    std::iota(shades.pixels.rbegin(), shades.pixels.rend(), 0);
    canvas.image(bar, shades, palette());
    canvas.rectangle(bar, R"(fill="none" stroke="#444")");
    canvas.text({bar.left, bar.top - 12}, is_signed_ ? "value" : "magnitude");
    for (int quarter = 0; quarter <= 4; ++quarter) {
      const double share = quarter / 4.0;
      const long double value = is_signed_
                                    ? (2 * share - 1) * high_
                                    : std::pow(10.L, std::lerp(log_low_, std::log10(high_), share));
      const bool is_clipped = high_ < largest_;
      const char* sign = quarter == 4 && is_clipped                    ? "≥ "
                         : quarter == 0 && (is_clipped || !is_signed_) ? "≤ "
                                                                       : "";
      canvas.tick_right(bar, bar.bottom() - share * bar.height, sign + number_text(value, 3));
    }
  }

 private:
  bool is_signed_;
  double largest_;
  double high_;
  double log_low_ = 0;
  double places_per_decade_ = 0;
};

std::string column_title(const Shape& shape) {
  if (shape.size() == 2) return "column (axis 1)";
  return fmt::format("column (axes 1 to {}, flattened)", shape.size() - 1);
}

}  // namespace

void draw_matrix(Canvas& canvas, const Frame& frame, const Subject& subject) {
  const auto& [rows, columns, is_line] = subject.cells;
  const Overview& overview = subject.overview;
  const ColourScale scale(subject);
  Picture picture{static_cast<uint32_t>(columns.cells), static_cast<uint32_t>(rows.cells)};
  picture.pixels.reserve(overview.cells.size());
  for (const double value : overview.cells) picture.pixels.push_back(scale.place_of(value));
  canvas.image(frame, picture, scale.palette());
  scale.draw(canvas, {frame.right() + 20, frame.top, 16, frame.height});

  // An element's number stands at its middle.
  const Ruler across{-0.5L, columns.span() - 0.5L, frame.left, frame.right()};
  const Ruler down{-0.5L, rows.span() - 0.5L, frame.top, frame.bottom()};
  for (const long double i : across.ticks(1))
    canvas.tick_below(frame, across.place_of(i), number_text(i));
  for (const long double i : down.ticks(1))
    canvas.tick_left(frame, down.place_of(i), number_text(i));
  canvas.axis_titles(frame, column_title(subject.shape), "row (axis 0)");
  draw_caption(canvas, frame,
               subject.cells.are_elements()
                   ? "Each cell is one value."
                   : fmt::format("Each cell shows the largest magnitude in {} by {}.",
                                 plural(rows.per_cell, "row"), plural(columns.per_cell, "column")));

  // A few green cells would go unseen, so they get marks. Many green cells need no marks.
  if (std::ranges::count(picture.pixels, nonfinite_place) <= std::ptrdiff_t{most_nonfinite_marks}) {
    for (size_t i = 0; i < picture.pixels.size(); ++i) {
      if (picture.pixels[i] != nonfinite_place) continue;
      const auto [row, column] = std::pair(i / picture.width, i % picture.width);
      const double x = across.place_of((column + 0.5L) * columns.per_cell - 0.5L);
      const double y = down.place_of((row + 0.5L) * rows.per_cell - 0.5L);
      canvas.rectangle({x - 5, y - 5, 10, 10}, nonfinite_mark);
    }
  }
  if (!overview.extremes) return;
  const auto point_of = [&](const Shape& position) {
    uint64_t column = 0;
    for (size_t i = 1; i < position.size(); ++i) column = column * subject.shape[i] + position[i];
    return Point{across.place_of(column), down.place_of(position[0])};
  };
  mark_extremes(canvas, frame, overview.statistics, point_of(overview.extremes->min_at),
                point_of(overview.extremes->max_at));
}

}  // namespace stfs::figure
