// Heat maps of tensors, their colours, and the PNG files that hold them. A file has a palette, and
// is stored uncompressed so that its size is arithmetic.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "view/tensor.h"

namespace stfs {

struct Colour {
  uint8_t red, green, blue;
};

using Palette = std::array<Colour, 256>;

struct Picture {
  uint32_t width;  // Less than 65,535.
  uint32_t height;
  std::vector<uint8_t> pixels;  // Places in the palette, row by row.
};

uint64_t png_size(uint32_t width, uint32_t height);
std::string encode_png(const Picture& picture, const Palette& palette);

// A picture of a real tensor, with the last axis across: blue below zero, white at it, red above,
// and green for NaN and infinity.
uint64_t heat_map_size(const Tensor& tensor);
std::string heat_map_png(Tensor tensor);

// NaN and infinity have the place after the darkest shade.
inline constexpr uint8_t darkest_place = 254;
inline constexpr uint8_t nonfinite_place = 255;

// From blue through white, in the middle, to red.
const Palette& signed_palette();

// The place in `signed_palette` of a value from -1 to 1. A value beyond gets the darkest shade.
uint8_t signed_place(double value);

// From pale yellow through red to black.
const Palette& magnitude_palette();

}  // namespace stfs
