// The one way from a loader to a model's files. It records who could read what was opened, and so
// decides who may be shown the model and any message about it.
//
// While a model loads, each file that is opened, or fails to open, and each folder that is listed
// can make the model private. `close_to_private_files` then fixes the readers: from there on, only
// what those readers could read for themselves is opened.
#pragma once

#include <atomic>
#include <string>

#include "base/descriptor.h"
#include "io/folder.h"

namespace stfs {

class Opener : public std::enable_shared_from_this<Opener> {
 public:
  Opener();

  // Gives the same place, with folders that report to this opener.
  Location watch(Location location);

  // For a file that an option names and that may be a pipe. A pipe is private.
  Descriptor open_stream(const std::string& path);

  // What a relative path meant while the model was loaded. A daemon leaves that folder afterwards.
  std::string anchored(const std::string& path) const;

  // Whether every user of this machine could read all that was opened and listed.
  bool is_public() const { return is_public_; }

  // From now on the readers are those who may read `weights`, which must outlive every later use
  // of the folders.
  void close_to_private_files(std::vector<const Source*> weights) { weights_ = std::move(weights); }

 private:
  class WatchedFolder;

  void record(bool is_public);

  std::string working_folder_;
  std::atomic<bool> is_public_ = true;
  std::optional<std::vector<const Source*>> weights_;
};

}  // namespace stfs
