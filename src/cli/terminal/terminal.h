// What a stream can show, and text measured and escaped for it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stfs {

enum class Style { plain, bold, red, green, yellow };

struct Terminal {
  static Terminal at(int fd);

  std::optional<size_t> columns;  // Nothing if the stream is no terminal.
  bool has_colour = false;

  explicit operator bool() const { return columns.has_value(); }
  std::string paint(Style style, std::string_view text) const;
};

// How many columns `text` takes. It has been through `printable`.
size_t display_width(std::string_view text);

// Cuts parts out of `text` if it is wider than `width`, which is then at least 5.
std::string shorten(std::string_view text, size_t width);

// Like `printable`, but it keeps line ends and tabs, and JSON stays valid and means the same.
std::string printable_lines(std::string_view text);

// How many bytes at the end of `text` start a character that is not complete.
size_t unfinished_length(std::string_view text);

}  // namespace stfs
