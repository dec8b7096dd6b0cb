// Writes contents into a folder on every core, and flushes them to the disk.
#pragma once

#include "content/content.h"
#include "export/staged_folder.h"

namespace stfs {

struct FileToWrite {
  std::filesystem::path path;  // Below the folder.
  ContentPtr content;
};

// `mode` is that of the subfolders. `on_progress` gets each piece's size, from any thread.
void write_files(std::span<const FileToWrite> files, const StagedFolder& folder, mode_t mode,
                 FunctionRef<void(uint64_t)> on_progress);

}  // namespace stfs
