// Help that uses a model's own names.
#pragma once

#include <optional>
#include <string>

#include "tree/generated/generated.h"

namespace stfs {

// The path of a small slice, as text, that is sure to exist; nothing if no tensor will do.
std::optional<std::string> example_slice(const Model& model);

// One screen, whose commands all work in the mount's root.
std::string readme_text(const Model& model, const GeneratedFiles& files);

}  // namespace stfs
