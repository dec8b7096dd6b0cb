// Writes contents into a folder on every core, and flushes them to the disk.
#pragma once

#include "cli/commands/staged_folder.h"
#include "content/content.h"

namespace stfs {

struct FileToWrite {
  std::filesystem::path path;  // Below the folder.
  ContentPtr content;
};

// Returns how many bytes it wrote. `mode` is that of the subfolders.
uint64_t write_files(std::span<const FileToWrite> files, const StagedFolder& folder, mode_t mode,
                     int progress_fd);

}  // namespace stfs
