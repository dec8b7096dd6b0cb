// The safetensors files that torch's HuggingFaceStorageWriter leaves for each rank. A header says
// where each piece starts, but nothing says how large the whole is, or how many ranks there were.
#pragma once

#include "distributed/checkpoint.h"

namespace stfs {

// By tensor; empty if the file is not of this kind. Throws Damage if the record is malformed.
std::map<std::string, Shape, std::less<>> saved_offsets_of(const WeightFile& file);

// Gives each file the `shares` that its header describes, and reports what shows that a file is
// lost.
void make_shares_of_safetensors(const CheckpointSite& site, std::span<WeightFile> files);

}  // namespace stfs
