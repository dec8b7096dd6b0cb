// The `.model` folder: what the headers say, as text and as JSON.
#pragma once

#include "tree/generated/generated.h"

namespace stfs {

void add_model_files(const Model& model, GeneratedFiles& files);

}  // namespace stfs
