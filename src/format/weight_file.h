// Reads one file of weights with the reader that its content calls for.
#pragma once

#include "format/checkpoint.h"

namespace stfs {

WeightFile read_weight_file(std::unique_ptr<const Source> source, const ReadOptions& options);

}  // namespace stfs
