// The `.export` folder: the mounted tensors in each format, as folders that the usual loaders open.
#pragma once

#include "tree/generated/generated.h"

namespace stfs {

// The file that says what an export lacks.
inline constexpr std::string_view omissions_name = "OMITTED.txt";

// Opens the side files now, so that the mount cannot hide them and later changes do not show.
void add_exports(const Model& model, GeneratedFiles& files);

}  // namespace stfs
