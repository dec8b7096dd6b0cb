// The `.export` folder: the mounted tensors in each format, as folders that the usual loaders open.
#pragma once

#include "tree/generated/generated.h"

namespace stfs {

// The file that says what an export lacks.
inline constexpr std::string_view omissions_name = "OMITTED.txt";

void add_exports(const Model& model, GeneratedFiles& files);

}  // namespace stfs
