#include "base/redaction.h"

#include <algorithm>
#include <optional>

#include "base/text.h"

namespace stfs {
namespace {

constexpr size_t nowhere = std::string_view::npos;
constexpr std::string_view blanks = " \t\r\n";
constexpr size_t longest_lookahead = 4096;  // So that a vast name takes linear time.

bool is_ascii_letter(char c) {
  return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

bool holds_any(std::string_view text, std::string_view characters) {
  return text.find_first_of(characters) != nowhere;
}

std::string_view up_to(std::string_view text, std::string_view ends) {
  return text.substr(0, text.find_first_of(ends));
}

// What follows an address in a sentence is no part of the address.
std::string_view without_punctuation(std::string_view text) {
  return text.substr(0, text.find_last_not_of("'\":;,.)") + 1);
}

// A name with an ending such as ".org", a port or an IPv4 address; but not "llama-3.1".
bool looks_like_host(std::string_view host) {
  const size_t last = host.find_last_of(".:");
  if (last == nowhere || last == 0 || last + 1 == host.size()) return host == "localhost";
  const std::string_view ending = host.substr(last + 1);
  if (host[last] == ':' || std::ranges::count(host, '.') == 3) {
    if (std::ranges::all_of(ending, is_digit)) return true;
  }
  return host[last] == '.' && std::ranges::all_of(ending, is_ascii_letter);
}

// "me:pw@host.org" or "host.org/file?key=1"; but not a tensor's name such as "w:0@adam.m".
bool is_address_without_scheme(std::string_view word) {
  const std::string_view authority = without_punctuation(up_to(word, "/"));
  const std::string_view login = authority.substr(0, authority.rfind('@') + 1);
  if (word.starts_with("hf:") || !looks_like_host(authority.substr(login.size()))) return false;
  const bool has_path = holds_any(word, "/");
  if (const size_t colon = login.find(':'); colon != nowhere)
    return has_path || login.find_first_not_of("0123456789@", colon + 1) != nowhere;
  const std::string_view query = word.substr(up_to(word, "?").size());
  return has_path && holds_any(query, login.empty() ? "=" : "?");
}

// The length of "https://" at the front of `text`, or of a slip such as "htps:/" or "http//".
size_t web_scheme_length(std::string_view text) {
  const std::string start = lower_case(text.substr(0, 12));
  const size_t letters = start.find_first_not_of("htps");
  if (!start.starts_with("ht") || letters < 3 || letters == nowhere) return 0;
  const std::string_view marks =
      text.substr(letters, text.find_first_not_of(":;/", letters) - letters);
  return marks.size() > 1 || marks == ":" ? letters + marks.size() : 0;
}

// If an address starts at `at`, how far it is from there to the user or the host.
std::optional<size_t> distance_to_authority(std::string_view text, size_t at) {
  const std::string_view rest = text.substr(at, longest_lookahead);
  const std::string_view before = at == 0 ? " " : text.substr(at - 1, 1);
  if (rest.starts_with("://")) return 3;
  if (is_ascii_letter(before[0])) return std::nullopt;
  if (const size_t length = web_scheme_length(rest); length > 0) return length;
  const bool starts_word = holds_any(before, " \t\r\n'\"=") && !holds_any(rest.substr(0, 1), "'\"");
  // An option such as view=GLOB:STEPS cuts an address after its scheme.
  if (starts_word && rest.starts_with("//") && holds_any(up_to(rest.substr(2), "/ "), ":."))
    return 2;
  if (starts_word && is_address_without_scheme(up_to(rest, blanks))) return 0;
  return std::nullopt;
}

// The length of "USER:PASSWORD" at the front of `text`. A password may hold any character, and may
// have lost its end, as when a list of options is split at a comma.
size_t login_length(std::string_view text, bool is_hub) {
  const std::string_view authority = up_to(text, "/?# \t\r\n");
  const size_t colon = authority.starts_with('[') ? nowhere : authority.find(':');
  const bool has_password =
      colon != nowhere &&
      !std::ranges::all_of(without_punctuation(authority.substr(colon + 1)), is_digit);
  if (!has_password) {
    // In hf://NAME@REVISION there is no user.
    return is_hub || !holds_any(authority, "@") ? 0 : authority.rfind('@');
  }
  const size_t first = text.find('@');
  if (first == nowhere) return without_punctuation(up_to(text, blanks)).size();
  return first + up_to(text.substr(first), "? \t\r\n").rfind('@');
}

// A query goes on after a space if more fields follow.
size_t query_length(std::string_view text) {
  size_t end = up_to(text, blanks).size();
  while (end < text.size()) {
    const std::string_view next = up_to(text.substr(end + 1), blanks);
    if (!holds_any(next, "=&")) break;
    end += 1 + next.size();
  }
  return without_punctuation(text.substr(0, end)).size();
}

}  // namespace

std::string without_secrets(std::string_view message) {
  std::string shown;
  size_t at = 0;
  const auto keep = [&](size_t length) {
    shown += message.substr(at, length);
    at += length;
  };
  const auto hide = [&](size_t length) {
    if (length > 0) shown += "...";
    at += length;
  };
  // Up to the first space, any "?" of an address starts a query. After a space, and in the name of
  // a file on the Hub, only a "?" with fields does. A quoted name ends the address for certain.
  enum class Place { outside, in_address, maybe_in_address } place = Place::outside;
  while (at < message.size()) {
    if (const std::optional<size_t> distance = distance_to_authority(message, at)) {
      const bool is_hub = shown.ends_with("hf");
      keep(*distance);
      hide(login_length(message.substr(at, longest_lookahead), is_hub));
      place = is_hub ? Place::maybe_in_address : Place::in_address;
      if (*distance > 0 || at == message.size()) continue;
    }
    const char c = message[at];
    keep(1);
    if (place == Place::outside) continue;
    const std::string_view rest = message.substr(at);
    if (c == ' ') place = rest.starts_with('\'') ? Place::outside : Place::maybe_in_address;
    if (c != '?' && c != '#') continue;
    const bool has_fields = holds_any(up_to(rest.substr(0, longest_lookahead), blanks), "=");
    if (has_fields || (c == '?' && place == Place::in_address)) hide(query_length(rest));
  }
  return shown;
}

}  // namespace stfs
