// Writes SVG. It knows shapes, text and numbered axes, and nothing of tensors.
#pragma once

#include <string>
#include <vector>

#include "render/png.h"

namespace stfs::figure {

struct Point {
  double x, y;
};

struct Frame {
  double left, top, width, height;

  double right() const { return left + width; }
  double bottom() const { return top + height; }
};

// Maps numbers to places along one side of a frame. A long double holds the range of any doubles.
struct Ruler {
  long double low, high;  // If they are equal, every number is in the middle.
  double start, end;      // The places of `low` and `high`.

  // A number that is out of range is put at the nearer end.
  double place_of(long double number) const;

  // A few round numbers in the range, at least `least_step` apart.
  std::vector<long double> ticks(long double least_step = 0) const;
};

// NaN and infinity are magenta, which no scale of ours has, and which does not read as "fine".
inline constexpr std::string_view nonfinite_ink = "#b000b0";  // Darker, for text.
inline constexpr std::string_view nonfinite_stroke = R"(stroke="#f0f" stroke-width="2")";

enum class Anchor { start, middle, end };

// Whole numbers in full up to ten digits, and others with this many significant ones.
std::string number_text(long double number, int digits = 4);

// Any bytes, as text that is safe in XML.
std::string xml_text(std::string_view text);

class Canvas {
 public:
  Canvas(int width, int height);

  // `style` is SVG attributes. `text` is escaped here.
  void text(Point at, std::string_view text, Anchor anchor = Anchor::start,
            std::string_view style = "");
  // A line across the page. A long one gets smaller letters, so that all of it is seen.
  void fitted_text(double y, std::string_view line, double size, std::string_view style = "");
  void nonfinite_mark(Point centre);
  void rectangle(const Frame& frame, std::string_view style);
  void circle(Point centre, double radius, std::string_view style);
  void path(std::string_view commands, std::string_view style);
  void image(const Frame& frame, const Picture& picture, Palette palette);

  void tick_below(const Frame& frame, double x, std::string_view label);
  void tick_left(const Frame& frame, double y, std::string_view label);
  void tick_right(const Frame& frame, double y, std::string_view label);
  void axis_titles(const Frame& frame, std::string_view below, std::string_view left);

  // The document, padded with spaces to this size.
  std::string finish(uint64_t size);

  // What an image adds to the size, apart from its tag.
  static uint64_t image_size(uint32_t width, uint32_t height);

  // How many pixels `image` stores along a side of this length, for this many of a picture's.
  static uint32_t stored_pixels(uint32_t pixels, double length);

 private:
  std::string svg_;
  int width_;
};

}  // namespace stfs::figure
