#include "options/option.h"

#include "base/error.h"
#include "base/text.h"

namespace stfs {
namespace {

// Takes a value from the front of `rest`, up to the comma that ends it.
std::string take_value(std::string_view& rest) {
  if (rest.starts_with('"')) {
    const size_t close = rest.find('"', 1);
    if (close != rest.npos && (close + 1 == rest.size() || rest[close + 1] == ',')) {
      std::string value(rest.substr(1, close - 1));
      rest.remove_prefix(close + 1);
      return value;
    }
  }
  std::string value;
  for (size_t bracketed = 0; !rest.empty() && (rest[0] != ',' || bracketed > 0);
       rest.remove_prefix(1)) {
    // A bracket that is escaped, or is never closed, holds no comma.
    if (bracketed == 0 && (rest[0] == '[' || rest[0] == '{') && !value.ends_with('\\'))
      bracketed = closing_bracket(rest, 0) + 1;
    // Any other backslash is kept, for globs to use.
    const size_t length = rest.starts_with("\\,") ? 2 : 1;
    rest.remove_prefix(length - 1);
    value += rest[0];
    bracketed -= std::min(bracketed, length);
  }
  return value;
}

}  // namespace

const std::string& Option::required_value() const {
  if (!value || value->empty()) fail(EINVAL, "the option {} needs a value: {}=...", name, name);
  return *value;
}

bool Option::as_flag() const {
  if (value) fail(EINVAL, "the option {} takes no value", name);
  return true;
}

void Option::reject_value(std::string_view expected) const {
  fail(EINVAL, "the option {} should be {}, not {}", name, expected, quote(required_value()));
}

void Option::reject_as_unknown(std::string_view advice) const {
  if (follows_address)
    fail(EINVAL, "an unknown option follows an address; write a comma in an address as \\,");
  fail(EINVAL, "unknown option {}{}", quote(name), advice);
}

std::vector<Option> split_options(std::string_view list) {
  std::vector<Option> options;
  for (bool has_seen_address = false; !list.empty();) {
    Option option{std::string(list.substr(0, list.find_first_of(",=")))};
    list.remove_prefix(option.name.size());
    if (list.starts_with('=')) {
      list.remove_prefix(1);
      option.value = take_value(list);
    }
    option.follows_address = has_seen_address;
    has_seen_address |= option.value.value_or("").find("://") != std::string::npos;
    if (list.starts_with(',')) list.remove_prefix(1);
    if (!option.name.empty() || option.value) options.push_back(std::move(option));
  }
  return options;
}

}  // namespace stfs
