#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "render/figure/panels.h"

namespace stfs::figure {
namespace {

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

}  // namespace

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

}  // namespace stfs::figure
