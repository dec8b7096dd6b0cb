// A buffered stream whose every failure is an error, so that a full disk cannot pass for success.
#pragma once

#include <string>

#include "base/bytes.h"
#include "cli/terminal/terminal.h"

namespace stfs {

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
