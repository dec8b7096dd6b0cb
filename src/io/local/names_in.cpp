#include "io/local/names_in.h"

#include <dirent.h>

#include <cerrno>
#include <memory>

namespace stfs {

std::vector<std::string> names_in(const std::string& folder, std::error_code& error, size_t most) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (listing) {
    errno = 0;
    const dirent* entry = readdir(listing.get());
    if (entry == nullptr || names.size() == most) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  // Callers may pass over a folder that cannot be listed, but this is no fault of the folder's.
  if (errno == ENOMEM) throw std::bad_alloc();
  error.assign(errno, std::generic_category());
  if (error) names.clear();
  return names;
}

}  // namespace stfs
