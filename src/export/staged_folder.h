// Puts an export on a disk. `write_files` fills a StagedFolder, which is written under a hidden
// name, appears whole or not at all, and replaces no file.
//
// The hidden folder lies beside the destination, so one rename publishes it; the kernel refuses
// that unless the destination is missing or empty. A destination that cannot be replaced, such as a
// mountpoint, gets the hidden folder inside it, and the names move up one by one.
//
// No handler runs after SIGKILL, so a second process waits for this one to end, and then undoes
// whatever is unfinished.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <vector>

#include "base/descriptor.h"
#include "content/content.h"

namespace stfs {

// Fails unless `path` is missing, or is a folder that holds nothing but unfinished exports.
void require_missing_or_empty(const std::filesystem::path& path);

// The absolute path without links, of a folder that need not exist.
std::filesystem::path resolved_destination(const std::filesystem::path& path);

// False, with errno set, if it fails.
bool move_without_replacing(const std::filesystem::path& from, const std::filesystem::path& to);

// Names with a lower number are published first.
int publishing_order(const std::string& name);

// Waits until the disk has a file's bytes, or a folder's names. Errors call it `name`.
void flush(const std::filesystem::path& path, const std::filesystem::path& name);

class StagedFolder {
 public:
  // `names` are all that the folder will hold at its top, in the order in which they may appear.
  StagedFolder(const std::filesystem::path& destination, mode_t mode,
               std::vector<std::string> names);
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;
  ~StagedFolder();  // Removes all that was not published.

  const std::filesystem::path& path() const { return is_inside_ ? inside_ : beside_; }
  const std::filesystem::path& destination() const { return destination_; }

  // Everything below `path()` must have been flushed.
  void publish();

 private:
  void start_cleaner();
  void end_cleaner();
  void claim_destination();
  bool try_staging_beside(mode_t mode);
  void move_names_up();
  void move_names_back() const;
  void undo(bool was_moving) const;

  const std::filesystem::path destination_;
  const std::vector<std::filesystem::path> ancestors_;  // Only the last existed at the start.
  const std::vector<std::string> names_;
  std::filesystem::path beside_;
  std::filesystem::path inside_;
  std::filesystem::path discarded_;
  bool is_inside_ = false;
  bool is_moving_ = false;
  Descriptor lock_;
  Descriptor lifeline_;
  pid_t cleaner_ = -1;
};

struct FileToWrite {
  std::filesystem::path path;  // Below the folder.
  ContentPtr content;
};

// Writes contents into the folder on every core, and flushes them to the disk. `mode` is that of
// the subfolders. `on_progress` gets each piece's size, from any thread.
void write_files(std::span<const FileToWrite> files, const StagedFolder& folder, mode_t mode,
                 FunctionRef<void(uint64_t)> on_progress);

}  // namespace stfs
