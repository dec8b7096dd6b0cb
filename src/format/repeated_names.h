// A header that gives one name to two tensors does not say which of them counts.
#pragma once

#include "format/weight_file.h"

namespace stfs {

// Reports them as damage, and takes the storage from both.
void reject_repeated_names(WeightFile& file, Findings& findings);

}  // namespace stfs
