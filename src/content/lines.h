// A text of many lines, none of which is kept: each is made again when it is read.
#pragma once

#include <functional>
#include <string>

#include "content/content.h"

namespace stfs {

// Makes every line once, to learn the size. `line` must always give the same text.
ContentPtr make_lines(size_t count, std::function<std::string(size_t)> line);

}  // namespace stfs
