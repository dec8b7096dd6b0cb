// Finds a model in the local Hugging Face cache. Nothing is downloaded.
#pragma once

#include <string>
#include <string_view>

namespace stfs {

// The snapshot folder of "ORG/NAME[@REVISION]".
std::string find_hub_snapshot(std::string_view model);

}  // namespace stfs
