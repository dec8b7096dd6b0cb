// A folder of a repository on the Hub, at one commit. Opening a file sends no request.
#pragma once

#include "io/folder.h"
#include "remote/hub/address.h"
#include "remote/hub/settings.h"
#include "remote/options.h"

namespace stfs::hub {

// `io` is for the files that huggingface_hub has downloaded already.
Location locate(const Address& address, IoMode io, const CacheOptions& options);

}  // namespace stfs::hub
