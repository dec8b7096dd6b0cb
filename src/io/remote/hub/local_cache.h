// Finds a model in the local Hugging Face cache. Nothing is downloaded.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/remote/hub/address.h"

namespace stfs {

// The snapshot folder of "ORG/NAME[@REVISION]".
std::string find_hub_snapshot(std::string_view model);
std::string find_hub_snapshot(const hub::Address& address);

// If `folder` is a cache's models--ORG--NAME, the snapshot that "hf:ORG/NAME" would give.
std::optional<std::string> main_snapshot_of(const std::string& folder);

// Each as "hf:ORG/NAME".
std::vector<std::string> cached_hub_models();

}  // namespace stfs
