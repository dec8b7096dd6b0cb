// Reads NumPy's files. A .npy file is one array, named after the file. An .npz file is a zip of
// them.
#pragma once

#include "format/formats.h"

namespace stfs {

Reader recognise_numpy(std::string_view start);

// "w" for "w.npy"; nothing for any other ending.
std::optional<std::string_view> npy_stem(std::string_view name);

}  // namespace stfs
