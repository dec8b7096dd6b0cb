// The one reader of configs: small JSON files, as people and programs save them.
#pragma once

#include "io/source.h"
#include "json/document.h"

namespace stfs {

// Fails with Damage, which names the file, the line and the column, if it is not JSON.
json::Document read_config(const Source& source);

// All of a text file, in UTF-8. `what` is a word for messages, such as "index".
std::string read_text_file(const Source& source, std::string_view what);

}  // namespace stfs
