// Says what a file is instead, when no format recognises it. `start` is the file's first bytes.
#pragma once

#include "io/source.h"

namespace stfs {

bool starts_like_json(std::string_view start);

[[noreturn]] void refuse_unrecognised(const Source& source, std::string_view start);

}  // namespace stfs
