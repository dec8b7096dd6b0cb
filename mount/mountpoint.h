// The folder to mount on, and why a mount there is refused. The folder is checked first; if it is
// missing, it is created for the mount and removed afterwards.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/scope_guard.h"
#include "catalog/catalog.h"

namespace stfs {

// Every refusal has this form, and ends with the way that needs no mount.
[[noreturn]] void refuse_to_mount(std::string_view cause, std::string_view remedy);

// Fails if /dev/fuse is missing or out of reach.
void require_fuse_device();

// `complaint` is what libfuse and fusermount3 printed.
[[noreturn]] void explain_mount_failure(const std::string& mountpoint, std::string_view complaint);

class Mountpoint : Immovable {
 public:
  // Fails, saying what to do, if nothing could be mounted there. It changes nothing.
  explicit Mountpoint(const std::string& path);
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
