#include "render/figure/figure.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/unicode.h"
#include "render/figure/panels.h"

namespace stfs::figure {
namespace {

constexpr int figure_width = 880;
constexpr double text_left = 12;

// More than all tags, labels and marks can take; and what each axis adds to the heading.
constexpr uint64_t markup_size = 24 * KiB;
constexpr uint64_t size_for_an_axis = 4 * 21;
constexpr uint64_t size_for_a_stretch = 18 + 15;

std::string_view cut_to_fit(std::string_view title) {
  constexpr size_t longest = 1000;
  return title.substr(0, longest);
}

// A long line gets smaller letters, so that all of it is seen.
void draw_fitted(Canvas& canvas, double y, std::string_view text, double size,
                 std::string_view style = "") {
  const double letters = std::max<double>(static_cast<double>(display_width(printable(text))), 1);
  const double fitting = (figure_width - 2 * text_left) / (0.62 * letters);
  canvas.text({text_left, y}, text, Anchor::start,
              fmt::format(R"(font-size="{:.1f}" {})", std::min(size, fitting), style));
}

void draw_heading(Canvas& canvas, std::string_view title, Dtype dtype, const Subject& subject) {
  const Overview& overview = subject.overview;
  const Statistics& all = overview.statistics;
  draw_fitted(canvas, 28, title, 18, R"(font-weight="bold")");
  std::string facts = fmt::format("{} {} · {}", code_of(dtype), bracketed(subject.shape),
                                  plural(all.count, "value"));
  if (overview.extremes) {
    facts += fmt::format(" · mean {} · std {} · norm {}", number_text(all.mean),
                         number_text(all.standard_deviation()), number_text(all.norm()));
    if (all.zeros > 0) facts += " · " + plural(all.zeros, "zero");
    draw_fitted(canvas, 72,
                fmt::format("min {} at {} · max {} at {}", number_text(all.min),
                            bracketed(overview.extremes->min_at), number_text(all.max),
                            bracketed(overview.extremes->max_at)),
                14);
  }
  draw_fitted(canvas, 52, facts, 14);
  if (!overview.a_nonfinite_at) return draw_fitted(canvas, 92, "No NaN or infinity", 14, grey);
  draw_fitted(canvas, 92,
              fmt::format("{} NaN and {} infinite, shown in green; one is at {}", all.nan, all.inf,
                          bracketed(*overview.a_nonfinite_at)),
              14, R"(fill="#070" font-weight="bold")");
}

}  // namespace

uint64_t svg_size(std::string_view title, const Tensor& tensor) {
  const Cells cells(tensor.layout);
  return markup_size + xml_text(cut_to_fit(title)).size() +
         size_for_an_axis * tensor.layout.rank() +
         (cells.is_line ? size_for_a_stretch * cells.rows.cells
                        : Canvas::image_size(cells.columns.cells, cells.rows.cells));
}

std::string svg_of(std::string_view title, Dtype dtype, const Tensor& tensor) {
  const Subject subject{tensor.layout.shape(), Cells(tensor.layout), overview_of(tensor)};
  const Frame main{100, 136, 640, subject.cells.is_line ? 260. : 480.};
  const Frame histogram{main.left, main.bottom() + 84, main.width, 130};
  Canvas canvas(figure_width, static_cast<int>(histogram.bottom()) + 52);
  draw_heading(canvas, cut_to_fit(title), dtype, subject);
  if (tensor.layout.count() > 0)
    (subject.cells.is_line ? draw_line : draw_matrix)(canvas, main, subject);
  if (subject.overview.extremes) draw_histogram(canvas, histogram, subject.overview);
  return canvas.finish(svg_size(title, tensor));
}

}  // namespace stfs::figure
