// A text whose lines are slow to make. A read makes the lines that it covers, side by side. Nothing
// runs between reads, so an open report costs no thread.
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
