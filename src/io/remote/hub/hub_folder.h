// A folder of a repository on the Hub, at one commit. Opening a file sends no request.
#pragma once

#include <functional>

#include "io/folder.h"
#include "io/remote/hub/address.h"
#include "io/remote/hub/settings.h"
#include "io/remote/options.h"

namespace stfs::hub {

// How the files in huggingface_hub's cache stand in for those on the server.
struct Downloads {
  IoMode io;
  std::function<void(const std::string& warning)> on_wrong;  // If it is set, hashes are verified.
};

Location locate(const Address& address, const Downloads& downloads, const CacheOptions& options);

// For a snapshot that stands for the Hub offline. Opening a file with a wrong hash is Damage.
Location verifying_hashes(Location snapshot);

}  // namespace stfs::hub
