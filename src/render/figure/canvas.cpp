#include "render/figure/canvas.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "base/text.h"
#include "base/unicode.h"

namespace stfs::figure {
namespace {

constexpr std::string_view thin_line = R"(fill="none" stroke="#444")";

std::string attributes_of(const Frame& frame) {
  return fmt::format(R"(x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}")", frame.left,
                     frame.top, frame.width, frame.height);
}

}  // namespace

double Ruler::place_of(long double number) const {
  const long double share =
      low == high ? 0.5L : std::clamp((number - low) / (high - low), 0.L, 1.L);
  return start + static_cast<double>(share) * (end - start);
}

std::vector<long double> Ruler::ticks(long double least_step) const {
  // Labels have four digits, and must differ.
  const long double rough =
      std::max({(high - low) / 7, least_step, std::max(std::abs(low), std::abs(high)) / 1000});
  if (low == high) return {low};
  long double step = std::pow(10.L, std::floor(std::log10(rough)));
  step *= rough <= step ? 1 : rough <= 2 * step ? 2 : rough <= 5 * step ? 5 : 10;
  std::vector<long double> ticks;
  for (auto i = std::llround(std::ceil(low / step)); i * step <= high; ++i)
    ticks.push_back(i * step);
  if (ticks.empty()) ticks.push_back(low);
  return ticks;
}

std::string number_text(long double number, int digits) {
  if (std::abs(number) < 1e10L && number == std::round(number))
    return fmt::format("{:.0f}", number);
  return fmt::format("{:.{}g}", number, digits);
}

std::string xml_text(std::string_view text) {
  const std::string shown = printable(text);
  std::string escaped;
  for (std::string_view rest = shown; !rest.empty();) {
    const Character character = take_character(rest);
    switch (character.code.value_or(0)) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case 0xFFFE:  // XML allows neither of these two.
      case 0xFFFF: escaped += "\uFFFD"; break;
      default: escaped += character.bytes;
    }
  }
  return escaped;
}

Canvas::Canvas(int width, int height)
    : svg_(fmt::format(
          R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
          R"(font-family="sans-serif" font-size="13" fill="#222">)"
          "\n",
          width, height)),
      width_(width) {
  rectangle({0, 0, static_cast<double>(width), static_cast<double>(height)}, R"(fill="white")");
}

void Canvas::text(Point at, std::string_view text, Anchor anchor, std::string_view style) {
  constexpr std::array names{"start", "middle", "end"};
  svg_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" {}>{}</text>)"
                      "\n",
                      at.x, at.y, names.at(static_cast<size_t>(anchor)), style, xml_text(text));
}

void Canvas::fitted_text(double y, std::string_view line, double size, std::string_view style) {
  constexpr double margin = 12;
  const double letters = std::max<double>(static_cast<double>(display_width(printable(line))), 1);
  const double fitting = (width_ - 2 * margin) / (0.62 * letters);
  text({margin, y}, line, Anchor::start,
       fmt::format(R"(font-size="{:.1f}" {})", std::min(size, fitting), style));
}

void Canvas::nonfinite_mark(Point centre) {
  rectangle({centre.x - 5, centre.y - 5, 10, 10}, R"(fill="#f0f" stroke="black")");
}

void Canvas::rectangle(const Frame& frame, std::string_view style) {
  svg_ += fmt::format("<rect {} {}/>\n", attributes_of(frame), style);
}

void Canvas::circle(Point centre, double radius, std::string_view style) {
  svg_ += fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"{}\" {}/>\n", centre.x, centre.y,
                      radius, style);
}

void Canvas::path(std::string_view commands, std::string_view style) {
  svg_ += fmt::format("<path d=\"{}\" {}/>\n", commands, style);
}

// Some renderers smooth a stretched picture whatever they are asked, so large cells are stored
// large.
uint32_t Canvas::stored_pixels(uint32_t pixels, double length) {
  const uint32_t factor = static_cast<uint32_t>(length) / std::max(pixels, 1U);
  return factor < 3 ? pixels : pixels * factor;
}

void Canvas::image(const Frame& frame, const Picture& picture, Palette palette) {
  palette[nonfinite_place] = {255, 0, 255};
  Picture stored{stored_pixels(picture.width, frame.width),
                 stored_pixels(picture.height, frame.height)};
  stored.pixels.reserve(size_t{stored.width} * stored.height);
  for (size_t y = 0; y < stored.height; ++y) {
    const size_t row = y * picture.height / stored.height * picture.width;
    for (size_t x = 0; x < stored.width; ++x)
      stored.pixels.push_back(picture.pixels[row + x * picture.width / stored.width]);
  }
  svg_ += fmt::format(R"(<image {} preserveAspectRatio="none" image-rendering="optimizeSpeed" )"
                      R"(style="image-rendering:pixelated" href="data:image/png;base64,{}"/>)"
                      "\n",
                      attributes_of(frame), to_base64(encode_png(stored, palette)));
}

void Canvas::tick_below(const Frame& frame, double x, std::string_view label) {
  path(fmt::format("M{:.1f} {}v5", x, frame.bottom()), thin_line);
  text({x, frame.bottom() + 19}, label, Anchor::middle);
}

void Canvas::tick_left(const Frame& frame, double y, std::string_view label) {
  path(fmt::format("M{} {:.1f}h-5", frame.left, y), thin_line);
  text({frame.left - 8, y + 4}, label, Anchor::end);
}

void Canvas::tick_right(const Frame& frame, double y, std::string_view label) {
  path(fmt::format("M{} {:.1f}h5", frame.right(), y), thin_line);
  text({frame.right() + 8, y + 4}, label);
}

void Canvas::axis_titles(const Frame& frame, std::string_view below, std::string_view left) {
  rectangle({frame.left - 0.5, frame.top - 0.5, frame.width + 1, frame.height + 1}, thin_line);
  text({frame.left + frame.width / 2, frame.bottom() + 38}, below, Anchor::middle);
  text({-(frame.top + frame.height / 2), 22}, left, Anchor::middle, R"-(transform="rotate(-90)")-");
}

std::string Canvas::finish(uint64_t size) {
  svg_ += "</svg>";
  if (svg_.size() < size) svg_.resize(size - 1, ' ');
  return std::move(svg_ += '\n');
}

uint64_t Canvas::image_size(uint32_t width, uint32_t height) {
  return 4 * divide_up(png_size(width, height), 3);
}

}  // namespace stfs::figure
