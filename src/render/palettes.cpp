#include "render/palettes.h"

#include <algorithm>
#include <cmath>

namespace stfs {
namespace {

constexpr int shades = darkest_place / 2;  // On each side of zero. It is also the place of zero.
constexpr Colour green{0, 230, 0};

Colour blend(Colour a, Colour b, double t) {
  const auto mix = [&](int x, int y) { return static_cast<uint8_t>(std::lround(x + (y - x) * t)); };
  return {mix(a.red, b.red), mix(a.green, b.green), mix(a.blue, b.blue)};
}

Colour ramp(Colour start, Colour middle, Colour end, double t) {
  return t < 0.6 ? blend(start, middle, t / 0.6) : blend(middle, end, (t - 0.6) / 0.4);
}

}  // namespace

const Palette& signed_palette() {
  static const Palette palette = [] {
    constexpr Colour white{255, 255, 255};
    Palette made{};
    for (int shade = 0; shade <= shades; ++shade) {
      const double t = static_cast<double>(shade) / shades;
      made[shades - shade] = ramp(white, {70, 130, 210}, {10, 30, 100}, t);
      made[shades + shade] = ramp(white, {225, 90, 70}, {105, 0, 25}, t);
    }
    made[nonfinite_place] = green;
    return made;
  }();
  return palette;
}

uint8_t signed_place(double value) {
  return shades + std::lround(std::clamp(value, -1.0, 1.0) * shades);
}

const Palette& magnitude_palette() {
  static const Palette palette = [] {
    Palette made{};
    for (int place = 0; place <= darkest_place; ++place) {
      const double t = static_cast<double>(place) / darkest_place;
      made[place] = ramp({255, 250, 215}, {225, 75, 55}, {25, 5, 60}, t);
    }
    made[nonfinite_place] = green;
    return made;
  }();
  return palette;
}

}  // namespace stfs
