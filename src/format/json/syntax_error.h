// Tells a person where a JSON text goes wrong. simdjson, which reads our JSON, only knows that it
// does.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stfs::json {

// Such as "line 77, column 3: Missing a name for object member". Columns count characters.
std::optional<std::string> find_syntax_error(std::string_view text);

}  // namespace stfs::json
