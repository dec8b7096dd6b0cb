// PNG files with a palette, stored uncompressed so that their size is arithmetic.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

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

}  // namespace stfs
