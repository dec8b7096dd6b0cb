// Asks the Hub which commit a revision is, and which files that has.
#pragma once

#include "io/remote/http/client.h"
#include "io/remote/hub/address.h"

namespace stfs::hub {

struct ListedFile {
  uint64_t size;
  std::string git_hash;
  std::string sha256;  // Only large files have one.
};

struct Listing {
  Address address;  // Of the top, with the commit as its revision, and under its current name.
  bool is_public;
  time_t modified;
  std::map<std::string, ListedFile, std::less<>> files;  // By path. None holds "..".
};

// The listing has at least the files in and below `address.path` if that is a folder, and otherwise
// those in and below the folder that holds the path.
Listing fetch_listing(http::Client& client, const http::Url& endpoint, const Address& address);

}  // namespace stfs::hub
