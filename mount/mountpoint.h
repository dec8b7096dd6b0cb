// The folder to mount on. It is checked first; if it is missing, it is created for the mount
// and removed afterwards.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "catalog/catalog.h"

namespace stfs {

class Mountpoint {
 public:
  // Fails, saying what to do, if nothing could be mounted there. It changes nothing.
  explicit Mountpoint(const std::string& path);
  Mountpoint(const Mountpoint&) = delete;
  Mountpoint& operator=(const Mountpoint&) = delete;
  ~Mountpoint() { remove(); }

  const std::string& path() const { return path_; }

  // For /dev/fd/N, with which the caller has made the mount already.
  std::optional<int> descriptor() const { return descriptor_; }

  void refuse_if_it_hides(const Catalog& catalog) const;
  void create();
  void remove();  // Only what `create` made.

 private:
  std::string path_;
  std::optional<int> descriptor_;
  std::vector<std::filesystem::path> created_;  // Innermost first.
};

}  // namespace stfs
