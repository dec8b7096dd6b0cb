#include "io/folder.h"

#include "base/error.h"
#include "base/text.h"

namespace stfs {

// Judged by its text alone: in a download cache, every file is a symlink that leaves the folder.
std::string clean_relative_path(std::string_view path, std::string_view named_in) {
  std::string cleaned;
  for (const std::string_view part : split(path, '/')) {
    if (path.starts_with('/') || part == ".." || part.find('\0') != part.npos)
      refuse_path(path, named_in);
    if (part.empty() || part == ".") continue;
    if (!cleaned.empty()) cleaned += '/';
    cleaned += part;
  }
  return cleaned;
}

void refuse_path(std::string_view path, std::string_view named_in) {
  fail_damaged("{}: the path {} should be relative, without '..'; correct or remove that file",
               named_in, quote(path));
}

}  // namespace stfs
