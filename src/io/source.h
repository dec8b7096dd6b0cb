// An open model file, with the size and time that it had when opened. The descriptor is held, so
// renaming or deleting the file changes nothing; a rewrite in place makes `verify` fail for good.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <chrono>
#include <ctime>
#include <string>

#include "base/descriptor.h"
#include "io/storage.h"

namespace stfs {

enum class IoMode { automatic, mmap, pread };

class Source final : public Storage {
 public:
  // `path` is absolute, and names a regular file.
  Source(std::string path, IoMode mode);
  ~Source() override;

  const std::string& path() const { return path_; }
  // Without symlinks: where the file that was opened really is.
  const std::string& real_path() const { return real_path_; }
  timespec modified() const { return status_.st_mtim; }
  uid_t owner() const { return status_.st_uid; }
  // Whether everyone could read it, by its permissions and those of the folders above it.
  bool is_public() const { return is_public_; }

  const Source& source() const override { return *this; }
  uint64_t size() const override { return status_.st_size; }
  void read(uint64_t offset, MutableBytes out) const override;
  const std::byte* mapping() const override { return mapping_; }
  void prefetch(uint64_t offset, uint64_t length) const override;

  // For headers and other small parts: the bytes of this range, as `read` gives them.
  std::string read_string(uint64_t offset, size_t length) const;

  // Fails with EIO if the file is no longer the one that was opened.
  void verify() const;

 private:
  void map(IoMode mode);
  bool is_keeping_up(uint64_t step) const;

  std::string path_;
  std::string real_path_;
  Descriptor fd_;
  struct stat status_ {};
  bool is_public_ = false;
  bool is_remote_ = false;
  std::byte* mapping_ = nullptr;
  mutable std::atomic<bool> changed_ = false;
  mutable std::atomic<std::chrono::steady_clock::time_point> last_prefetch_{};
};

// Lets this process hold as many descriptors as it is allowed: a model needs one for each shard.
void raise_descriptor_limit();

}  // namespace stfs
