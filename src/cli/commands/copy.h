// From a file of the tree to a stream.
#pragma once

#include "cli/terminal/output.h"
#include "cli/terminal/progress_bar.h"
#include "content/content.h"

namespace stfs {

// Exact, except that a terminal gets it as printable text. A slow content comes out as it is made.
void copy(const Content& content, Output& out, ProgressBar* progress = nullptr);

}  // namespace stfs
