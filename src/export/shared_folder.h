// A folder that N jobs fill, on any machines that share its filesystem, in any order.
//
// Locks do not reach between hosts, so the jobs agree through names alone, in .export-parts:
//
//     plan/     what is being exported. The first job makes it, and the others compare.
//     held/     finished files that would let the folder load too early
//     K.done/   says that job K has written and verified its share
//
// A job stages its files in a folder of its own. It then moves its numbered shards up, since no
// loader takes those without their index, and the rest into `held`. The first to see all N jobs
// done moves those up too, the indexes last. Equal plans give equal bytes, and no move replaces a
// file. So each step can be repeated, by a job that is run again or that runs twice at once.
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

  // This job's share, less what an earlier run of it has left.
  std::vector<FileToWrite> unwritten_files() const;
  const std::filesystem::path& own_folder() const { return own_folder_; }

  // Once those files are in `own_folder`. Returns whether the export is now whole.
  bool publish() const;

 private:
  void agree_on(std::string_view plan) const;
  bool is_at(const std::filesystem::path& folder, size_t file) const;
  const std::filesystem::path& first_place_of(size_t file) const;
  void move(size_t file, const std::filesystem::path& from, const std::filesystem::path& to) const;
  void finish() const;

  std::filesystem::path destination_;
  std::filesystem::path hidden_;
  std::filesystem::path held_ = hidden_ / "held";
  std::filesystem::path own_folder_;
  mode_t mode_;
  Share share_;
  std::vector<FileToWrite> files_;  // In the order in which they may appear.
  std::vector<uint64_t> jobs_;      // Of each file.
};

}  // namespace stfs
