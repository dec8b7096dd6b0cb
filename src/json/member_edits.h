// Changes, removes and adds members of a JSON text, and keeps every other byte of it.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/function_ref.h"

namespace stfs::json {

using Keys = std::span<const std::string>;  // Those that lead to a member.

struct MemberEdits {
  FunctionRef<bool(Keys keys)> removes;
  // Given a string, or nothing for null, it returns the JSON to put there, or nothing to keep it.
  FunctionRef<std::optional<std::string>(Keys keys, std::optional<std::string_view> value)> replace;
};

// Python's NaN and Infinity are accepted. Gives nothing if the text is not JSON.
std::optional<std::string> edit_members(const std::string& text, const MemberEdits& edits);

// Puts `member`, such as "\"a\": 1", first in the top object. Any other text is returned as it is.
std::string with_first_member(std::string text, std::string_view member);

}  // namespace stfs::json
