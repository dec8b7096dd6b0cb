// A text whose lines are slow to make. Threads work ahead of the reader, in order; a read gives the
// lines that are ready, and the work ends with the content. So each reader needs its own.
#pragma once

#include <functional>
#include <string>

#include "content/content.h"
#include "content/offsets.h"

namespace stfs {

using SlowLine = std::function<std::string(size_t, const std::stop_token&)>;

// `offsets` has the lengths that `line` will give, and outlives the report.
ContentPtr make_report(const Offsets& offsets, SlowLine line);

}  // namespace stfs
