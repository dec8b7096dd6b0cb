#include "base/file_names.h"

#include <fmt/core.h>

#include "base/sha256.h"
#include "base/text.h"
#include "base/unicode.h"

namespace stfs {
namespace {

constexpr size_t digest_digits = 16;
constexpr std::string_view cut_mark = "%~";

// Whether this character must be written as %XX.
bool needs_escape(const Character& character, bool is_first) {
  return character.is_control() || is_one_of(character.bytes, {"/", "%"}) ||
         (is_first && character.bytes == ".");
}

}  // namespace

bool is_own_file_name(std::string_view name) {
  if (name.empty() || name.size() > max_name_length) return false;
  return (name[0] != '.' && is_printable_ascii(name, '/', '%')) || file_name(name) == name;
}

std::string file_name(std::string_view name) {
  if (name.empty()) return "%";
  constexpr size_t longest_stem = max_name_length - cut_mark.size() - digest_digits;
  std::string result;
  size_t stem = 0;  // A cut falls between characters, and between escapes.
  for (std::string_view rest = name; !rest.empty() && result.size() <= max_name_length;) {
    const Character character = take_character(rest);
    if (needs_escape(character, result.empty())) {
      for (const unsigned char c : character.bytes) result += fmt::format("%{:02X}", c);
    } else {
      result += character.bytes;
    }
    if (result.size() <= longest_stem) stem = result.size();
  }
  if (result.size() <= max_name_length) return result;
  result.resize(stem);
  return result.append(cut_mark) +
         Sha256().add(bytes_of(name)).finish_hex().substr(0, digest_digits);
}

std::string unescaped(std::string_view file_name) {
  std::string name;
  for (std::string_view rest = file_name == "%" ? "" : file_name; !rest.empty();) {
    const auto byte = rest.size() >= 3 && rest[0] == '%'
                          ? parse_integer<uint8_t>(rest.substr(1, 2), 16)
                          : std::nullopt;
    name += byte ? static_cast<char>(*byte) : rest[0];
    rest.remove_prefix(byte ? 3 : 1);
  }
  return name;
}

bool was_cut(std::string_view file_name) {
  const size_t mark = file_name.rfind(cut_mark);
  return mark != file_name.npos && file_name.size() - mark == cut_mark.size() + digest_digits;
}

}  // namespace stfs
