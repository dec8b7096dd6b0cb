#include "cli/terminal/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cstdlib>
#include <cwchar>

#include "base/text.h"

namespace stfs {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// A byte that is not UTF-8 counts as a character.
std::string_view take_character(std::string_view& text) {
  const std::string_view character = text.substr(0, std::max<size_t>(utf8_length(text), 1));
  text.remove_prefix(character.size());
  return character;
}

// `character` is well-formed.
uint32_t code_point(std::string_view character) {
  const auto lead = static_cast<unsigned char>(character[0]);
  uint32_t code = character.size() == 1 ? lead : lead & (0x7FU >> character.size());
  for (const unsigned char byte : character.substr(1)) code = code << 6 | (byte & 0x3FU);
  return code;
}

size_t character_width(std::string_view character) {
  if (character.size() == 1) return 1;
  // Names are UTF-8 whatever the user's locale is.
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous = uselocale(utf8);
  const int width = wcwidth(static_cast<wchar_t>(code_point(character)));
  uselocale(previous);
  return width < 0 ? 1 : width;
}

// Leaves at most `width` columns, with an ellipsis after at most `head_room` of them.
std::string cut(std::string_view text, size_t width, size_t head_room) {
  size_t rest_width = display_width(text);
  if (rest_width <= width) return std::string(text);
  std::string head;
  size_t head_width = 0;
  for (bool is_in_head = true; head_width + 1 + rest_width > width;) {
    const std::string_view character = take_character(text);
    const size_t taken = character_width(character);
    rest_width -= taken;
    is_in_head = is_in_head && head_width + taken <= head_room;
    if (!is_in_head) continue;
    head += character;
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

size_t display_width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) width += character_width(take_character(text));
  return width;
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

std::string printable_lines(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const bool is_utf8 = utf8_length(text) != 0;
    const std::string_view character = take_character(text);
    const std::string escaped = printable(character);
    if (escaped == character || character == "\n" || character == "\t") {
      result += character;
    } else {
      result += is_utf8 ? fmt::format("\\u{:04x}", code_point(character)) : escaped;
    }
  }
  return result;
}

size_t unfinished_length(std::string_view text) {
  for (size_t length = 1; length <= std::min<size_t>(text.size(), 3); ++length) {
    const std::string_view end = text.substr(text.size() - length);
    const bool is_lead = static_cast<unsigned char>(end[0]) >= 0xC0;
    if (is_lead) return utf8_length(end) == 0 ? length : 0;
  }
  return 0;
}

}  // namespace stfs
