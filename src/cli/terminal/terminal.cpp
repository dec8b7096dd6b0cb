#include "cli/terminal/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

#include "base/environment.h"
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

}  // namespace stfs
