// What a stream can show, and text coloured and shortened for it.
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

// Cuts parts out of `text` if it is wider than `width`, which is then at least 5.
std::string shorten(std::string_view text, size_t width);

}  // namespace stfs
