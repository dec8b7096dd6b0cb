// A folder that is written under a hidden name, and appears whole or not at all.
#pragma once

#include <sys/types.h>

#include <filesystem>

#include "base/descriptor.h"

namespace stfs {

// Fails unless `path` is missing, or is an empty folder.
void require_missing_or_empty(const std::filesystem::path& path);

class StagedFolder {
 public:
  // It forks, so no other thread may be running.
  StagedFolder(const std::filesystem::path& destination, mode_t mode);
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;
  ~StagedFolder();  // Removes all that was not published.

  const std::filesystem::path& path() const { return staging_; }
  void publish();

 private:
  bool try_staging_in(const std::filesystem::path& folder, mode_t mode);
  void start_cleaner();

  std::filesystem::path destination_;
  std::filesystem::path staging_;
  Descriptor lifeline_;
  pid_t cleaner_ = -1;
};

}  // namespace stfs
