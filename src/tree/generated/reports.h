// The `.reports` folder: a line about each tensor's values.
#pragma once

#include "tree/generated/generated.h"

namespace stfs {

void add_reports(const Model& model, GeneratedFiles& files);

}  // namespace stfs
