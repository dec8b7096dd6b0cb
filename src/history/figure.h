// history.svg: what went wrong in words, a map of the change with checkpoints across and layers
// down, and a curve for each kind of tensor. It quotes no message, since a mount shows it to
// others.
#pragma once

#include "history/history.h"

namespace stfs::history {

// Enough for any tensors, so that no checkpoint needs to be opened for it.
uint64_t svg_size(size_t checkpoint_count);

std::string svg_of(std::string_view title, const History& history);

}  // namespace stfs::history
