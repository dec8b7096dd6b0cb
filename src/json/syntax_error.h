// Tells a person where a JSON text goes wrong. simdjson, which reads our JSON, reports an error
// without its place.
#pragma once

#include <rapidjson/error/error.h>

#include <optional>
#include <string>
#include <string_view>

namespace stfs::json {

// Such as "line 77, column 3", for what follows this start of a text. Columns count characters.
std::string place_after(std::string_view before);

// Such as "line 77, column 3: Missing a name for object member".
std::string describe_syntax_error(std::string_view text, rapidjson::ParseResult error);
std::optional<std::string> find_syntax_error(std::string_view text);

}  // namespace stfs::json
