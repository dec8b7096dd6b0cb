#include "cli/terminal/output.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

#include "base/environment.h"
#include "base/error.h"
#include "base/unicode.h"

namespace stfs {

Terminal Terminal::at(int fd) {
  if (isatty(fd) == 0) return {};
  winsize window{};
  const bool knows_size = ioctl(fd, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  return {knows_size ? window.ws_col : 80,
          environment("NO_COLOR").empty() && environment("TERM") != "dumb"};
}

std::string Terminal::paint(Style style, std::string_view text) const {
  constexpr std::array codes{0, 1, 31, 32, 33, 41};
  if (!has_colour || style == Style::plain || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<size_t>(style)), text);
}

std::string shorten(std::string_view text, size_t width, size_t head_room) {
  size_t rest_width = display_width(text);
  if (rest_width <= width) return std::string(text);
  std::string head;
  size_t head_width = 0;
  for (bool is_in_head = true; head_width + 1 + rest_width > width;) {
    const Character character = take_character(text);
    const size_t taken = character.width();
    rest_width -= taken;
    is_in_head = is_in_head && head_width + taken <= head_room;
    if (!is_in_head) continue;
    head += character.bytes;
    head_width += taken;
  }
  return head.append("…").append(text);
}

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
