// `stfs_copy`, for C++ and for any folder: it checks everything, and chooses the routes.
#pragma once

#include "client/model_access.h"
#include "client/safetensors_fs.h"

namespace stfs::client {

stfs_report copy(const ModelAccess& folder, std::span<const stfs_target> targets, stfs_route route);

}  // namespace stfs::client
