// The reader of safetensors files. It reads the header and nothing else.
#pragma once

#include "format/checkpoint.h"
#include "format/findings.h"

namespace stfs {

// Fills in `file`, whose source is open and was identified as safetensors.
void read_safetensors(WeightFile& file, Findings& findings);

}  // namespace stfs
