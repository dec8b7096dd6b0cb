#include "base/unicode.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace stfs {
namespace {

// U+2028 to U+202E and U+2066 to U+2069 break or reorder the line around them.
bool is_safe_to_show(const Character& character) {
  if (!character.code || character.is_control()) return false;
  const char32_t code = *character.code;
  return (code < 0x2028 || code > 0x202E) && (code < 0x2066 || code > 0x2069);
}

// Copies `text`, passing each character other than printable ASCII through `spell`.
template <class Spell>
std::string respelled(std::string_view text, Spell spell) {
  std::string result;
  while (true) {
    const auto* odd = std::ranges::find_if(text, [](char c) { return c < ' ' || c > '~'; });
    result.append(text.begin(), odd);
    text = {odd, text.end()};
    if (text.empty()) return result;
    result += spell(take_character(text));
  }
}

std::string printable_character(const Character& character) {
  if (is_safe_to_show(character)) return std::string(character.bytes);
  std::string escaped;
  for (const unsigned char byte : character.bytes) escaped += fmt::format("\\x{:02x}", byte);
  return escaped;
}

}  // namespace

bool Character::is_control() const {
  return code && utf8proc_category(static_cast<utf8proc_int32_t>(*code)) == UTF8PROC_CATEGORY_CC;
}

size_t Character::width() const {
  return bytes.size() == 1 ? 1 : utf8proc_charwidth(static_cast<utf8proc_int32_t>(*code));
}

Character take_character(std::string_view& text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  const Character character =
      length > 0 ? Character{text.substr(0, length), code} : Character{text.substr(0, 1)};
  text.remove_prefix(character.bytes.size());
  return character;
}

std::string utf8_of(char32_t code) {
  const auto point = static_cast<utf8proc_int32_t>(code);
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto length =
      utf8proc_encode_char(utf8proc_codepoint_valid(point) ? point : 0xFFFD, bytes.data());
  return {bytes.begin(), bytes.begin() + length};
}

bool is_utf8(std::string_view text) {
  if (is_printable_ascii(text)) return true;
  while (!text.empty()) {
    if (!take_character(text).code) return false;
  }
  return true;
}

std::string valid_utf8(std::string_view text) {
  return respelled(text, [](const Character& c) { return c.code ? c.bytes : "\uFFFD"; });
}

std::string printable(std::string_view text) {
  if (is_printable_ascii(text)) return std::string(text);
  return respelled(text, printable_character);
}

std::string printable_lines(std::string_view text) {
  return respelled(text, [](const Character& c) {
    if (c.bytes == "\n" || c.bytes == "\t") return std::string(c.bytes);
    if (!c.code || is_safe_to_show(c)) return printable_character(c);
    return fmt::format("\\u{:04x}", uint32_t{*c.code});
  });
}

size_t display_width(std::string_view text) {
  if (is_printable_ascii(text)) return text.size();
  size_t width = 0;
  while (!text.empty()) width += take_character(text).width();
  return width;
}

size_t unfinished_length(std::string_view text) {
  for (size_t length = 1; length <= std::min<size_t>(text.size(), 3); ++length) {
    std::string_view end = text.substr(text.size() - length);
    const bool is_lead_byte = static_cast<unsigned char>(end[0]) >= 0xC0;
    if (is_lead_byte) return take_character(end).code ? 0 : length;
  }
  return 0;
}

}  // namespace stfs
