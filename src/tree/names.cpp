#include "tree/names.h"

#include <fmt/core.h>

#include <algorithm>

#include <array>

#include "base/sha256.h"
#include "base/text.h"

namespace stfs {
namespace {

constexpr size_t digest_digits = 16;
constexpr std::string_view cut_mark = "%~";

// How many bytes at `position` must be written as %XX.
size_t escaped_length(std::string_view name, size_t position) {
  const char c = name[position];
  if (c == '/' || c == '%' || (c == '.' && position == 0)) return 1;
  return control_length(name.substr(position));
}

}  // namespace

bool is_own_file_name(std::string_view name) {
  if (name.empty() || name.size() > max_name_length) return false;
  // Every name passes here in mounting, so the usual kind takes one loop without branches.
  static constexpr auto is_plain = [] {
    std::array<bool, 256> plain{};
    for (char c = ' '; c <= '~'; ++c) plain[c] = c != '/' && c != '%';
    return plain;
  }();
  bool all_plain = name[0] != '.';
  for (const unsigned char c : name) all_plain &= is_plain[c];
  for (size_t i = 0; !all_plain && i < name.size(); ++i) {
    if (escaped_length(name, i) != 0) return false;
  }
  return true;
}

std::string file_name(std::string_view name) {
  if (name.empty()) return "%";
  constexpr size_t longest_stem = max_name_length - cut_mark.size() - digest_digits;
  std::string result;
  size_t stem = 0;  // A cut falls between characters, and between escapes.
  for (size_t i = 0; i < name.size() && result.size() <= max_name_length;) {
    const size_t escaped = escaped_length(name, i);
    const std::string_view character =
        name.substr(i, std::max<size_t>(utf8_length(name.substr(i)), 1));
    if (escaped == 0) {
      result += character;
    } else {
      for (const unsigned char c : character) result += fmt::format("%{:02X}", c);
    }
    i += character.size();
    if (result.size() <= longest_stem) stem = result.size();
  }
  if (result.size() <= max_name_length) return result;
  result.resize(stem);
  return result.append(cut_mark) +
         Sha256().add(bytes_of(name)).finish_hex().substr(0, digest_digits);
}

}  // namespace stfs
