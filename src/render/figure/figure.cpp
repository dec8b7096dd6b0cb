// Each panel draws into a frame, and puts its labels around that.
#include "render/figure/figure.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "base/text.h"
#include "base/unicode.h"
#include "render/figure/canvas.h"
#include "render/figure/overview.h"
#include "render/png.h"

namespace stfs::figure {
namespace {

struct Subject {
  Shape shape;
  Cells cells;
  Overview overview;
};

constexpr std::string_view grey = R"(fill="#666")";

constexpr size_t most_nonfinite_marks = 64;

// The value that this share of the values lie below. Reorders `values`.
double quantile(std::vector<double>& values, double share) {
  const auto chosen = values.begin() + std::llround(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), chosen, values.end());
  return *chosen;
}

void draw_ring(Canvas& canvas, Point at) {
  canvas.circle(at, 8, R"(fill="none" stroke="white" stroke-width="5")");
  canvas.circle(at, 8, R"(fill="none" stroke="black" stroke-width="2")");
}

// It has a white edge, to be read on any colour.
void draw_label(Canvas& canvas, Point beside, bool goes_left, std::string_view label) {
  canvas.text({beside.x + (goes_left ? -14 : 14), beside.y + 5}, label,
              goes_left ? Anchor::end : Anchor::start,
              R"(font-weight="bold" stroke="white" stroke-width="4" paint-order="stroke" )"
              R"(stroke-linejoin="round")");
}

// A line above a frame, which says how to read it.
void draw_caption(Canvas& canvas, const Frame& frame, std::string_view text) {
  canvas.text({frame.left, frame.top - 12}, text, Anchor::start, grey);
}

// Rings round the smallest and the largest value, each with a label on the side that has more room.
// The labels of two near rings stand one above the other, beyond both, and lines lead to them.
void mark_extremes(Canvas& canvas, const Frame& frame, const Statistics& statistics, Point min,
                   Point max) {
  if (statistics.min == statistics.max) return;
  const auto goes_left = [&](double x) { return x > frame.left + frame.width / 2; };
  const auto inside = [&](double y, double margin) {
    return std::clamp(y, frame.top + margin, frame.bottom() - margin);
  };
  const bool are_near = std::abs(min.y - max.y) < 40 && std::abs(min.x - max.x) < 280;
  const auto mark = [&](Point at, bool is_upper, const std::string& label) {
    if (!are_near) return draw_label(canvas, {at.x, inside(at.y, 12)}, goes_left(at.x), label);
    const bool is_left = goes_left((min.x + max.x) / 2);
    const Point beside{is_left ? std::min(min.x, max.x) - 16 : std::max(min.x, max.x) + 16,
                       inside((min.y + max.y) / 2, 28) + (is_upper ? -14 : 14)};
    const std::string line = fmt::format("M{:.1f} {:.1f}L{:.1f} {:.1f}", at.x, at.y,
                                         beside.x + (is_left ? -11 : 11), beside.y);
    canvas.path(line, R"(stroke="white" stroke-width="3")");
    canvas.path(line, R"(stroke="black")");
    draw_label(canvas, beside, is_left, label);
  };
  draw_ring(canvas, min);
  draw_ring(canvas, max);
  mark(min, min.y < max.y, "min " + number_text(statistics.min));
  mark(max, min.y >= max.y, "max " + number_text(statistics.max));
}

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

constexpr size_t bar_count = 80;

// From the smallest value to the largest, unless an outlier would squeeze the others into one bar.
std::pair<long double, long double> range_of(const Overview& overview) {
  const Statistics& all = overview.statistics;
  std::vector<double> sample = overview.sample;
  if (sample.empty()) return {all.min, all.max};
  const long double low = quantile(sample, 0.002);
  const long double high = quantile(sample, 0.998);
  const long double reach = low == high ? all.max - all.min : 3 * (high - low);
  return {std::max(all.min, low - reach), std::min(all.max, high + reach)};
}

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

  // A few cells that are not finite would go unseen, so they get marks. Many need none.
  if (std::ranges::count(picture.pixels, nonfinite_place) <= std::ptrdiff_t{most_nonfinite_marks}) {
    for (size_t i = 0; i < picture.pixels.size(); ++i) {
      if (picture.pixels[i] != nonfinite_place) continue;
      const auto [row, column] = std::pair(i / picture.width, i % picture.width);
      const double x = across.place_of((column + 0.5L) * columns.per_cell - 0.5L);
      const double y = down.place_of((row + 0.5L) * rows.per_cell - 0.5L);
      canvas.nonfinite_mark({x, y});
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
  canvas.path(gaps, nonfinite_stroke);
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

// The tensor has a finite value.
void draw_histogram(Canvas& canvas, const Frame& frame, const Overview& overview) {
  const Statistics& all = overview.statistics;
  const auto [low, high] = range_of(overview);
  const Ruler across{low, high, frame.left, frame.right()};
  const Ruler bars{low, high, 0, bar_count};
  std::array<uint64_t, bar_count> counts{};
  for (const double value : overview.sample) {
    if (value >= low && value <= high)
      ++counts[std::min(static_cast<size_t>(bars.place_of(value)), bar_count - 1)];
  }

  const double tallest =
      std::log10(std::max<double>(static_cast<double>(std::ranges::max(counts)), 10));
  const Ruler up{-0.3L, tallest + 0.7L, frame.bottom(), frame.top};
  const double width = frame.width / bar_count;
  std::string outline;
  for (size_t i = 0; i < bar_count; ++i) {
    if (counts[i] == 0) continue;
    outline +=
        fmt::format("M{:.1f} {}V{:.1f}h{:.1f}V{}z", frame.left + static_cast<double>(i) * width,
                    frame.bottom(), up.place_of(std::log10(counts[i])), width - 1, frame.bottom());
  }
  canvas.path(outline, R"(fill="#6d94c4")");
  for (int power = 0; power <= tallest; ++power)
    canvas.tick_left(frame, up.place_of(power), number_text(std::pow(10.L, power)));
  for (const long double v : across.ticks())
    canvas.tick_below(frame, across.place_of(v), number_text(v));
  canvas.axis_titles(frame, "value", "count (log scale)");
  draw_caption(canvas, frame,
               overview.sample.size() == all.finite()
                   ? "Histogram of the finite values."
                   : fmt::format("Histogram of a sample: {} of the {} finite values.",
                                 human_count(overview.sample.size()), human_count(all.finite())));

  const auto label = [](const char* name, long double value, bool is_beyond) {
    return fmt::format("{} {}{}", name, number_text(value), is_beyond ? ", off the scale" : "");
  };
  canvas.text({frame.left + 5, frame.top + 15}, "← " + label("min", all.min, all.min < low));
  canvas.text({frame.right() - 5, frame.top + 15}, label("max", all.max, all.max > high) + " →",
              Anchor::end);
}

constexpr int figure_width = 880;
constexpr double map_width = 640;
constexpr double map_height = 480;

// More than all tags, labels and marks can take; and what each axis adds to the heading.
constexpr uint64_t markup_size = 30 * KiB;
constexpr uint64_t size_for_an_axis = 4 * 21;
constexpr uint64_t size_for_a_stretch = 18 + 15;

std::string_view cut_to_fit(std::string_view title) {
  constexpr size_t longest = 1000;
  return title.substr(0, longest);
}

void draw_heading(Canvas& canvas, std::string_view title, Dtype dtype, const Subject& subject) {
  const Overview& overview = subject.overview;
  const Statistics& all = overview.statistics;
  canvas.fitted_text(28, title, 18, R"(font-weight="bold")");
  std::string facts = fmt::format("{} {} · {}", code_of(dtype), bracketed(subject.shape),
                                  plural(all.count, "value"));
  if (overview.extremes) {
    facts += fmt::format(" · mean {} · std {} · norm {}", number_text(all.mean),
                         number_text(all.standard_deviation()), number_text(all.norm()));
    if (all.zeros > 0) facts += " · " + plural(all.zeros, "zero");
    canvas.fitted_text(72,
                       fmt::format("min {} at {} · max {} at {}", number_text(all.min),
                                   bracketed(overview.extremes->min_at), number_text(all.max),
                                   bracketed(overview.extremes->max_at)),
                       14);
  }
  canvas.fitted_text(52, facts, 14);
  if (!overview.a_nonfinite_at) return canvas.fitted_text(92, "No NaN or infinity", 14, grey);
  canvas.fitted_text(92,
                     fmt::format("{} NaN and {} infinite, shown in magenta; one is at {}", all.nan,
                                 all.inf, bracketed(*overview.a_nonfinite_at)),
                     14, fmt::format(R"(fill="{}" font-weight="bold")", nonfinite_ink));
}

}  // namespace

uint64_t svg_size(std::string_view title, const Tensor& tensor) {
  const Cells cells(tensor.layout);
  return markup_size + xml_text(cut_to_fit(title)).size() +
         size_for_an_axis * tensor.layout.rank() +
         (cells.is_line ? size_for_a_stretch * cells.rows.cells
                        : Canvas::image_size(Canvas::stored_pixels(cells.columns.cells, map_width),
                                             Canvas::stored_pixels(cells.rows.cells, map_height)));
}

std::string svg_of(std::string_view title, Dtype dtype, const Tensor& tensor) {
  const Subject subject{tensor.layout.shape(), Cells(tensor.layout), overview_of(tensor)};
  const Frame main{100, 136, map_width, subject.cells.is_line ? 260. : map_height};
  const Frame histogram{main.left, main.bottom() + 84, main.width, 130};
  Canvas canvas(figure_width, static_cast<int>(histogram.bottom()) + 52);
  draw_heading(canvas, cut_to_fit(title), dtype, subject);
  if (tensor.layout.count() > 0)
    (subject.cells.is_line ? draw_line : draw_matrix)(canvas, main, subject);
  if (subject.overview.extremes) draw_histogram(canvas, histogram, subject.overview);
  return canvas.finish(svg_size(title, tensor));
}

}  // namespace stfs::figure
