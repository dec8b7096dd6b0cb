#include "base/text.h"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "base/bytes.h"
#include "base/checked.h"

namespace stfs {
namespace {

std::string scaled(uint64_t amount, double step, std::span<const std::string_view> units) {
  auto value = static_cast<double>(amount);
  size_t unit = 0;
  for (; value >= step - 0.05 && unit + 1 < units.size(); ++unit) value /= step;
  return fmt::format("{:.{}f}{}", value, unit == 0 ? 0 : 1, units[unit]);
}

// Takes the digits at the front of `text`, and returns them without leading zeros.
std::string_view take_number(std::string_view& text) {
  const size_t length = std::find_if_not(text.begin(), text.end(), is_digit) - text.begin();
  std::string_view number = text.substr(0, length);
  text.remove_prefix(length);
  while (number.starts_with('0')) number.remove_prefix(1);
  return number;
}

}  // namespace

std::string quote(std::string_view text) {
  constexpr size_t longest = 1000;
  return fmt::format("'{}{}'", text.substr(0, longest), text.size() > longest ? "..." : "");
}

std::string quoted_list(std::span<const std::string> items, std::string_view conjunction) {
  std::string list;
  for (const std::string& item : items) {
    if (!list.empty()) list += &item == &items.back() ? fmt::format(" {} ", conjunction) : ", ";
    list += quote(item);
  }
  return list;
}

std::string bracketed(std::span<const uint64_t> numbers) {
  std::string result = "[";
  for (const uint64_t number : numbers) {
    if (result.size() > 1) result += ',';
    result += std::to_string(number);
  }
  result += ']';
  return result;
}

std::string shell_word(std::string_view text) {
  constexpr std::string_view harmless =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:@_";
  if (!text.empty() && text.find_first_not_of(harmless) == text.npos) return std::string(text);
  std::string result = "'";
  for (const char& c : text) result += c == '\'' ? "'\\''" : std::string_view(&c, 1);
  return result + "'";
}

std::string human_bytes(uint64_t bytes) {
  constexpr std::array<std::string_view, 7> units{" B",   " KiB", " MiB", " GiB",
                                                  " TiB", " PiB", " EiB"};
  return scaled(bytes, 1024, units);
}

std::string human_count(uint64_t count) {
  constexpr std::array<std::string_view, 5> units{"", "K", "M", "B", "T"};
  return scaled(count, 1000, units);
}

std::string plural(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  for (const unsigned char c : bytes) {
    result += digits[c >> 4];
    result += digits[c & 15];
  }
  return result;
}

bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == text.npos;
}

std::string to_base64(std::string_view bytes) {
  std::string text(4 * divide_up(bytes.size(), 3), '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::optional<uint64_t> parse_size(std::string_view text, int base) {
  const std::optional<uint64_t> size = parse_integer<uint64_t>(text, base);
  return size <= max_size ? size : std::nullopt;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != text.npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  const size_t first = text.find_first_not_of(space);
  if (first == text.npos) return {};
  return text.substr(first, text.find_last_not_of(space) - first + 1);
}

bool is_printable_ascii(std::string_view text, char except, char or_except) {
  using Block = signed char __attribute__((vector_size(16)));
  if (text.size() < sizeof(Block)) {
    return std::ranges::all_of(
        text, [&](char c) { return c >= ' ' && c <= '~' && c != except && c != or_except; });
  }
  Block odd{};
  for (size_t at = 0; at < text.size(); at += sizeof(Block)) {
    const auto block = load<Block>(&text[std::min(at, text.size() - sizeof(Block))]);
    odd |= (block < ' ') | (block > '~') | (block == static_cast<signed char>(except)) |
           (block == static_cast<signed char>(or_except));
  }
  return load<__uint128_t>(&odd) == 0;
}

std::vector<NumberInText> numbers_in(std::string_view text) {
  constexpr std::string_view digits = "0123456789";
  std::vector<NumberInText> numbers;
  for (size_t begin = text.find_first_of(digits); begin != text.npos;) {
    const size_t end = std::min(text.find_first_not_of(digits, begin), text.size());
    if (const auto value = parse_integer<uint64_t>(text.substr(begin, end - begin)))
      numbers.push_back({begin, end, *value});
    begin = text.find_first_of(digits, end);
  }
  return numbers;
}

size_t closing_bracket(std::string_view text, size_t open) {
  const char close = text[open] == '[' ? ']' : '}';
  size_t depth = 0;
  for (size_t i = open; i < text.size(); ++i) {
    depth += text[i] == text[open];
    if (text[i] == close && --depth == 0) return i;
  }
  return text.npos;
}

bool natural_less(std::string_view a, std::string_view b) {
  // Names share long prefixes: skip to the start of the first number or byte that differs.
  size_t common = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
  while (common > 0 && is_digit(a[common - 1])) --common;
  std::string_view x = a.substr(common);
  std::string_view y = b.substr(common);

  while (!x.empty() && !y.empty()) {
    if (is_digit(x[0]) && is_digit(y[0])) {
      const std::string_view m = take_number(x);
      const std::string_view n = take_number(y);
      if (m.size() != n.size()) return m.size() < n.size();
      if (m != n) return m < n;
    } else if (x[0] != y[0]) {
      return std::char_traits<char>::lt(x[0], y[0]);
    } else {
      x.remove_prefix(1);
      y.remove_prefix(1);
    }
  }
  return x.empty() && y.empty() ? a < b : x.empty();
}

}  // namespace stfs
