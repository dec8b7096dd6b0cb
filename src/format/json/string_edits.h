// Replaces values in a JSON text, and keeps every other byte of it.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/function_ref.h"

namespace stfs::json {

// Given the keys that lead to a string or a null (nothing), it returns the JSON to put there
// instead, or nothing to keep it.
using Replacer = FunctionRef<std::optional<std::string>(std::span<const std::string> keys,
                                                        std::optional<std::string_view> value)>;

// Python's NaN and Infinity are accepted. Text that is not JSON is returned as it is.
std::string replace_strings(const std::string& text, Replacer replace);

}  // namespace stfs::json
