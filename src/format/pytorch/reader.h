// The readers of PyTorch's three kinds of file. Each fills in `file`, whose source is open and was
// identified as that kind. They read no tensor data, and run nothing.
#pragma once

#include "format/checkpoint.h"
#include "format/findings.h"

namespace stfs {

void read_pytorch_zip(WeightFile& file, Findings& findings);     // Since version 1.6.
void read_pytorch_stream(WeightFile& file, Findings& findings);  // Before that.
void read_pytorch_tar(WeightFile& file, Findings& findings);     // The oldest.

}  // namespace stfs
