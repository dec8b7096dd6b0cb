// The colours of pictures and figures.
#pragma once

#include "render/png.h"

namespace stfs {

// In both palettes NaN and infinity are green, and have the place after the darkest shade.
inline constexpr uint8_t darkest_place = 254;
inline constexpr uint8_t nonfinite_place = 255;

// From blue through white, in the middle, to red.
const Palette& signed_palette();

// The place in `signed_palette` of a value from -1 to 1. A value beyond gets the darkest shade.
uint8_t signed_place(double value);

// From pale yellow through red to black.
const Palette& magnitude_palette();

}  // namespace stfs
