// Text files as editors and shells save them.
#pragma once

#include <string>

namespace stfs::json {

// Takes UTF-8, UTF-16 or UTF-32, with or without a byte order mark, and gives UTF-8 without one.
// Without a mark the text must start with ASCII, as JSON does. What cannot be decoded becomes a
// byte that is invalid in UTF-8.
std::string to_utf8(std::string bytes);

}  // namespace stfs::json
