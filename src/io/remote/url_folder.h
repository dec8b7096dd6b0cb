// The folder around a file at a plain address. It cannot be listed, but an index's shards and a
// config are looked for in it, with the same password and query.
#pragma once

#include "io/folder.h"
#include "io/remote/http/url.h"
#include "io/remote/options.h"

namespace stfs {

Location locate_url(const http::Url& url, const CacheOptions& options, bool compares_refetches);

}  // namespace stfs
