#include <fmt/core.h>

#include <cmath>

#include "render/figure/panels.h"

namespace stfs::figure {
namespace {

// The label stands on the side that has more room, and has a white edge to be read on any colour.
void mark(Canvas& canvas, const Frame& frame, Point at, double lift, std::string_view label) {
  canvas.circle(at, 8, R"(fill="none" stroke="white" stroke-width="5")");
  canvas.circle(at, 8, R"(fill="none" stroke="black" stroke-width="2")");
  const bool goes_left = at.x > frame.left + frame.width / 2;
  const double y = std::clamp(at.y, frame.top + 18, frame.bottom() - 18) + 5 + lift;
  canvas.text({at.x + (goes_left ? -14 : 14), y}, label, goes_left ? Anchor::end : Anchor::start,
              R"(font-weight="bold" stroke="white" stroke-width="4" paint-order="stroke" )"
              R"(stroke-linejoin="round")");
}

}  // namespace

void draw_caption(Canvas& canvas, const Frame& frame, std::string_view text) {
  canvas.text({frame.left, frame.top - 12}, text, Anchor::start, grey);
}

void mark_extremes(Canvas& canvas, const Frame& frame, const Statistics& statistics, Point min,
                   Point max) {
  if (statistics.min == statistics.max) return;
  const double lift = std::abs(min.y - max.y) >= 30 ? 0 : min.y < max.y ? -8 : 8;
  mark(canvas, frame, min, lift, "min " + number_text(statistics.min));
  mark(canvas, frame, max, -lift, "max " + number_text(statistics.max));
}

}  // namespace stfs::figure
