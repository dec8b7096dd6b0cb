#include "format/text_encoding.h"

#include <cstdint>
#include <string_view>

namespace stfs {
namespace {

using namespace std::string_view_literals;

struct Units {
  size_t width;
  bool big_endian;
};

// A mark, like an ASCII character, gives the encoding away by where its zero bytes are.
Units detect_units(std::string_view text) {
  if (text.size() < 4) return {1, false};
  if (text.starts_with("\0\0"sv)) return {4, true};
  if (text.substr(2, 2) == "\0\0"sv) return {4, false};
  if (text[0] == '\0' || text.starts_with("\xFE\xFF")) return {2, true};
  if (text[1] == '\0' || text.starts_with("\xFF\xFE")) return {2, false};
  return {1, false};
}

uint32_t take_unit(std::string_view& text, Units units) {
  if (text.size() < units.width) {
    text = {};
    return UINT32_MAX;
  }
  uint32_t unit = 0;
  for (size_t i = 0; i < units.width; ++i) {
    unit = unit << 8 | static_cast<uint8_t>(text[units.big_endian ? i : units.width - 1 - i]);
  }
  text.remove_prefix(units.width);
  return unit;
}

void append_utf8(std::string& text, uint32_t point) {
  if (point < 0x80 || point > 0x10FFFF) {
    text += point < 0x80 ? static_cast<char>(point) : '\xFF';
    return;
  }
  const int following = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80 >> following | point >> (6 * following));
  for (int i = following; i-- > 0;) text += static_cast<char>(0x80 | (point >> (6 * i) & 0x3F));
}

}  // namespace

// By hand, because iconv needs modules at run time that a self-contained build lacks.
std::string to_utf8(std::string text) {
  if (const Units units = detect_units(text); units.width > 1) {
    std::string decoded;
    for (std::string_view rest = text; !rest.empty();) {
      uint32_t point = take_unit(rest, units);
      if (units.width == 2 && (point & ~0x3FFU) == 0xD800) {
        const uint32_t low = take_unit(rest, units) - 0xDC00;
        point = low < 0x400 ? 0x10000 + ((point & 0x3FF) << 10) + low : UINT32_MAX;
      }
      append_utf8(decoded, point);
    }
    text = std::move(decoded);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

}  // namespace stfs
