// Users' text, which should be UTF-8 but may be any bytes, measured and made safe to show.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stfs {

struct Character {
  std::string_view bytes;
  std::optional<char32_t> code;  // Nothing for a stray byte, which is not part of valid UTF-8.

  bool is_control() const;  // C0, DEL or C1.
  size_t width() const;     // In a terminal's columns.
};

// Removes the first character from `text`, which is not empty.
Character take_character(std::string_view& text);

// U+FFFD if `code` is no character.
std::string utf8_of(char32_t code);

bool is_utf8(std::string_view text);

// Replaces each stray byte with U+FFFD.
std::string valid_utf8(std::string_view text);

// For terminals and logs: one line, with controls, bidirectional overrides and stray bytes as \xNN.
std::string printable(std::string_view text);

// Like `printable`, but it keeps line ends and tabs, and escapes whole characters as \uNNNN, so
// that JSON stays valid and means the same.
std::string printable_lines(std::string_view text);

// How many columns `text` takes. The text must have been through `printable`.
size_t display_width(std::string_view text);

// How many bytes at the end of `text` start a character that is not complete.
size_t unfinished_length(std::string_view text);

}  // namespace stfs
