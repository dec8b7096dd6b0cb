// Fetched blocks on disk, shared between processes.
//
// A cache file stands for one MiB of a remote file, and is sparse:
//
//     blocks-1/KEY-NUMBER:  | a checksum for each block | block 0 | block 1 | ... | block 63 |
//
// A block counts only if its checksum, which is seeded with the key and the block's place, is
// right. So a torn write, a kill, a full disk and a stray file all come down to a block that is
// absent, and reading needs no lock. Writers take turns to keep the total in blocks-1/usage,
// and remove the files that were read longest ago. The 1 is the format's version; other folders
// are left alone.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "base/descriptor.h"
#include "io/remote/options.h"

namespace stfs {

class BlockCache {
 public:
  static constexpr uint64_t block_size = 16 * KiB;

  // Null if the cache is switched off, or if the default folder cannot be used. A folder that was
  // asked for and cannot be used is an error. A cache that is over the size is shrunk at once.
  static std::shared_ptr<BlockCache> open(const CacheOptions& options);

  BlockCache(Descriptor folder, uint64_t limit) : folder_(std::move(folder)), limit_(limit) {}

  // A key is hex digits. A range starts at a block, and ends with a block or with the remote file.

  // Says for each block whether it was there. Where a block was not, `out` holds rubbish.
  std::vector<bool> read(const std::string& key, uint64_t offset, MutableBytes out) const;

  // Blocks that cannot be kept are dropped.
  void write(const std::string& key, uint64_t offset, Bytes bytes);

  // Removes every block that has this key.
  void remove(const std::string& key);

 private:
  Descriptor lock_usage() const;
  void write_segment(const std::string& key, uint64_t offset, Bytes bytes);
  bool reserve(int usage, uint64_t bytes) const;
  uint64_t shrink_to(uint64_t bytes) const;

  const Descriptor folder_;
  const uint64_t limit_;
  std::mutex writing_;
};

}  // namespace stfs
