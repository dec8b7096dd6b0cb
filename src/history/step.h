// One pass over a checkpoint, beside the one before it.
#pragma once

#include "history/history.h"

namespace stfs::history {

struct Reading {
  Sample sample;
  Shape first_nonfinite;
  bool was_compared = false;
  bool has_changed = false;
};

// A tensor, and the one of its name in the checkpoint before.
struct Succession {
  const Entry* now;
  const Entry* before = nullptr;
  bool was_finite = true;
};

std::vector<Reading> read_step(std::span<const Succession> tensors, const Progress& progress);

}  // namespace stfs::history
