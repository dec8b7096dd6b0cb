#include "cli/terminal/output.h"

#include <poll.h>
#include <unistd.h>

#include "base/error.h"
#include "base/unicode.h"

namespace stfs {

Output::Output(int fd, std::string name)
    : fd_(fd), name_(std::move(name)), terminal_(Terminal::at(fd)) {}

void Output::write(std::string_view bytes) {
  constexpr size_t buffer_size = 64 * KiB;
  if (buffer_.size() + bytes.size() > buffer_size) flush();
  if (bytes.size() > buffer_size) return write_through(bytes);
  buffer_ += bytes;
}

void Output::write_text(std::string_view text) {
  if (!terminal_) return write(text);
  write(printable_lines(text));
}

void Output::write_remark(Style style, std::string_view label, std::string_view message) {
  write(fmt::format("{}: {}\n", terminal_.paint(style, label), printable(message)));
}

void Output::flush() {
  write_through(buffer_);
  buffer_.clear();
}

void Output::finish() {
  flush();
  const int copy = dup(fd_);
  if (copy >= 0 && close(copy) != 0) fail_errno("cannot write to {}", name_);
}

void Output::write_through(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd_, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      // Whoever shares the stream may have made it non-blocking.
      pollfd writable{.fd = fd_, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      fail_errno("cannot write to {}", name_);
    }
  }
}

}  // namespace stfs
