// The blocks are laid out here, one to a row, because where deflate
// ends a stored block depends on its version, and the size must be known beforehand.
#include "render/png.h"

#include <libdeflate.h>

#include <algorithm>
#include <cmath>

#include "base/bytes.h"

namespace stfs {
namespace {

constexpr std::string_view signature = "\x89PNG\r\n\x1A\n";
constexpr std::string_view zlib_header = "\x78\x01";
constexpr size_t chunk_frame_size = 12;
constexpr size_t image_header_size = 13;
constexpr size_t block_header_size = 5;

void append_big_endian(std::string& to, uint64_t value) {
  append_bytes(to, __builtin_bswap32(static_cast<uint32_t>(value)));
}

void append_chunk(std::string& png, std::string_view type, std::string_view data) {
  append_big_endian(png, data.size());
  const size_t start = png.size();
  png.append(type).append(data);
  append_big_endian(png, libdeflate_crc32(0, &png[start], png.size() - start));
}

std::string stored_rows(const Picture& picture) {
  std::string stream(zlib_header);
  const auto length = static_cast<uint16_t>(1 + picture.width);
  uint32_t checksum = libdeflate_adler32(0, nullptr, 0);
  for (size_t row = 0; row < picture.height; ++row) {
    stream += row + 1 == picture.height ? '\1' : '\0';
    append_bytes(stream, length);
    append_bytes(stream, static_cast<uint16_t>(~length));
    stream += '\0';  // No filter.
    stream += text_of(
        std::as_bytes(std::span(picture.pixels).subspan(row * picture.width, picture.width)));
    checksum = libdeflate_adler32(checksum, &stream[stream.size() - length], length);
  }
  append_big_endian(stream, checksum);
  return stream;
}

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

uint64_t png_size(uint32_t width, uint32_t height) {
  const uint64_t rows = uint64_t{height} * (block_header_size + 1 + width);
  return signature.size() + 4 * chunk_frame_size + image_header_size + sizeof(Palette) +
         zlib_header.size() + rows + sizeof(uint32_t);
}

std::string encode_png(const Picture& picture, const Palette& palette) {
  std::string header;
  append_big_endian(header, picture.width);
  append_big_endian(header, picture.height);
  header.append("\x08\x03\0\0\0", 5);  // Eight bits a pixel, from a palette, not interlaced.

  std::string png(signature);
  png.reserve(png_size(picture.width, picture.height));
  append_chunk(png, "IHDR", header);
  append_chunk(png, "PLTE", text_of(std::as_bytes(std::span(palette))));
  append_chunk(png, "IDAT", stored_rows(picture));
  append_chunk(png, "IEND", "");
  return png;
}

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
    return made;
  }();
  return palette;
}

}  // namespace stfs
