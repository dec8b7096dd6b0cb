// Splitting, ordering and quoting text, and making numbers readable.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stfs {

// For messages: in single quotes, and shortened if it would drown the sentence.
std::string quote(std::string_view text);

// "'a', 'b' or 'c'"
std::string quoted_list(std::span<const std::string> items, std::string_view conjunction);

// For shapes and positions: [50257,768]. It has no spaces, so it can be typed into a view's name.
std::string bracketed(std::span<const uint64_t> numbers);

// One word of a shell command.
std::string shell_word(std::string_view text);

std::string human_bytes(uint64_t bytes);  // 1.5 GiB
std::string human_count(uint64_t count);  // 81.9M
std::string plural(uint64_t count, std::string_view noun);

std::string lower_case(std::string_view text);
std::string to_hex(std::string_view bytes);
bool is_hex(std::string_view text);  // In lower case.
std::string to_base64(std::string_view bytes);

// Nothing unless all of `text` is a number that a T holds.
template <class T>
std::optional<T> parse_integer(std::string_view text, int base = 10) {
  T number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}
// The same for a size or a count, which is at most `max_size`.
std::optional<uint64_t> parse_size(std::string_view text, int base = 10);

// All of `text` if it has no such separator.
inline std::string_view after_last(char separator, std::string_view text) {
  return text.substr(text.rfind(separator) + 1);
}
std::vector<std::string_view> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

constexpr bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

// Whether every byte is from space to tilde, and is neither `except` nor `or_except`. This must be
// fast, since mounting passes each tensor's name through here several times.
bool is_printable_ascii(std::string_view text, char except = 0, char or_except = 0);

// Each whole run of digits that a uint64_t holds.
struct NumberInText {
  size_t begin;
  size_t end;
  uint64_t value;
};
std::vector<NumberInText> numbers_in(std::string_view text);

// The position of the ] or } that closes the one at `open`, or npos.
size_t closing_bracket(std::string_view text, size_t open);

// A total order with numbers by value: "2" before "10".
bool natural_less(std::string_view a, std::string_view b);

}  // namespace stfs
