// The streams that commands write to: what a stream can show, and text coloured and shortened for
// it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"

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

// A buffered stream whose every failure is an error, so that a full disk cannot pass for success.
class Output {
 public:
  // `fd` is borrowed. `name` is for messages.
  Output(int fd, std::string name);

  int descriptor() const { return fd_; }
  const Terminal& terminal() const { return terminal_; }

  // As it is: for data, and for text that has been made printable.
  void write(std::string_view bytes);

  // Exact, except that a terminal gets it through `printable_lines`.
  void write_text(std::string_view text);

  // "LABEL: MESSAGE" on one printable line.
  void write_remark(Style style, std::string_view label, std::string_view message);

  void flush();

  // Flushes, and collects the errors that network filesystems keep until a file is closed.
  void finish();

 private:
  void write_through(std::string_view bytes) const;

  int fd_;
  std::string name_;
  Terminal terminal_;
  std::string buffer_;
};

}  // namespace stfs
