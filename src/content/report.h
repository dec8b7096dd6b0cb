// Contents whose size is arithmetic, but whose bytes take a pass over tensor data. Nothing runs
// between reads, so an open file costs no thread.
#pragma once

#include <functional>
#include <string>

#include "content/content.h"
#include "content/joined.h"

namespace stfs {

// `make` gives all `size` bytes at once. Its result is held for as long as the content lives.
ContentPtr make_on_first_read(uint64_t size,
                              std::function<std::shared_ptr<const std::string>()> make);

// A read makes the lines that it covers, side by side. `offsets` has the lengths that `line` will
// give, and outlives the report.
ContentPtr make_report(const Offsets& offsets, std::function<std::string(size_t)> line);

}  // namespace stfs
