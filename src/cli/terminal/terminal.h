// What a stream can show, and text coloured and shortened for it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stfs {

enum class Style { plain, bold, red, green, yellow, alarm };

struct Terminal {
  static Terminal at(int fd);

  std::optional<size_t> columns;  // Nothing if the stream is no terminal.
  bool has_colour = false;

  explicit operator bool() const { return columns.has_value(); }
  std::string paint(Style style, std::string_view text) const;
};

// Leaves at most `width` columns, with an ellipsis after at most `head_room` of them.
std::string shorten(std::string_view text, size_t width, size_t head_room);

inline std::string shorten(std::string_view text, size_t width) {
  return shorten(text, width, width / 3);
}

}  // namespace stfs
