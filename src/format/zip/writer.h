// A zip64 archive of stored members, each aligned to 64 bytes so that it can be mapped.
#pragma once

#include <functional>
#include <string>

#include "content/content.h"

namespace stfs {

// Both functions always give the same answer, from any thread. No member's content may be
// slow to read.
struct ZipMembers {
  size_t count;
  std::function<std::string(size_t)> name;
  std::function<ContentPtr(size_t)> content;
};

// The result is slow, since a CRC takes a pass over its member. A reader who goes from front to
// back never waits: each CRC follows its data, and is summed as the data is read.
ContentPtr make_zip(ZipMembers members);

}  // namespace stfs
