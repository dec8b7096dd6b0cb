#include "cli/terminal/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/text.h"
#include "base/unicode.h"

namespace stfs {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Leaves at most `width` columns, with an ellipsis after at most `head_room` of them.
std::string cut(std::string_view text, size_t width, size_t head_room) {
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

}  // namespace

Terminal Terminal::at(int fd) {
  if (isatty(fd) == 0) return {};
  winsize window{};
  const bool knows_size = ioctl(fd, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  return {knows_size ? window.ws_col : 80,
          environment("NO_COLOR").empty() && environment("TERM") != "dumb"};
}

std::string Terminal::paint(Style style, std::string_view text) const {
  constexpr std::array codes{0, 1, 31, 32, 33};
  if (!has_colour || style == Style::plain || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<size_t>(style)), text);
}

std::string shorten(std::string_view text, size_t width) {
  if (display_width(text) <= width) return std::string(text);

  // Names differ by their layer's number and their end, so what comes before the number goes first.
  constexpr size_t least_start = 4;
  const auto* dot = std::adjacent_find(text.begin(), text.end(),
                                       [](char a, char b) { return a == '.' && is_digit(b); });
  const std::string_view start(text.begin(), dot == text.end() ? text.begin() : dot + 1);
  const std::string_view rest = text.substr(start.size());
  const size_t start_room = width - std::min(display_width(rest), width - least_start);
  const std::string short_start = cut(start, start_room, start_room - 1);
  const size_t rest_room = width - display_width(short_start);
  return short_start + cut(rest, rest_room, rest_room / 3);
}

}  // namespace stfs
