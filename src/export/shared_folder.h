// A folder that N jobs fill, on any machines that share its filesystem, in any order.
//
// Locks do not reach between hosts, so the jobs agree through names alone, in a hidden subfolder:
//
//     .export-parts/plan/    what is being exported. The first job makes it, and the others
//     compare. .export-parts/K/       job K's files. It appears whole, by a StagedFolder, or not at
//     all.
//
// A job then moves its numbered shards up, since no loader takes those without their index. The
// first to see all N subfolders moves up all that is left, the indexes last. Each step can be
// repeated, so a job that was killed at any point can be run again.
#pragma once

#include "export/staged_folder.h"

namespace stfs {

// Which of several jobs this is.
struct Share {
  uint64_t number = 0;
  uint64_t count = 1;

  bool has(uint64_t item) const { return item % count == number; }
};

class SharedFolder {
 public:
  // Fails unless the folder is missing, empty, or begun with the same `plan`. `files` are all
  // jobs'.
  SharedFolder(const std::filesystem::path& destination, mode_t mode, Share share,
               std::string_view plan, std::span<const FileToWrite> files);

  std::vector<FileToWrite> own_files() const;
  std::filesystem::path own_folder() const { return folder_of(share_.number); }
  bool is_written(uint64_t job) const;

  // Once `own_folder` is written. Returns whether the export is now whole.
  bool publish() const;

 private:
  std::filesystem::path folder_of(uint64_t job) const { return hidden_ / std::to_string(job); }
  void agree_on(std::string_view plan) const;
  void move_up(size_t file) const;

  std::filesystem::path destination_;
  std::filesystem::path hidden_;
  mode_t mode_;
  Share share_;
  std::vector<FileToWrite> files_;  // In the order in which they may appear.
  std::vector<uint64_t> jobs_;      // Of each file.
};

}  // namespace stfs
