// Whether each target's file exists, and has the size and dtype that the target expects.
#pragma once

#include "base/error.h"
#include "client/model_access.h"
#include "client/safetensors_fs.h"

namespace stfs::client {

// Fails for the first target that is wrong. It needs no GPU. Returns why the daemon takes no GPU
// commands from us, if it said so.
std::optional<Error> check_files(const ModelAccess& folder, std::span<const stfs_target> targets);

}  // namespace stfs::client
