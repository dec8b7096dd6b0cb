// Gives one member of a JSON text a new value, and keeps every other byte.
#pragma once

#include "json/member_edits.h"

namespace stfs::json {

// `value` is JSON. A member that is missing is put first in its object. If that object is missing
// too, or the text is not JSON, the text is returned as it is.
std::string with_member(std::string text, Keys keys, std::string_view value);

}  // namespace stfs::json
