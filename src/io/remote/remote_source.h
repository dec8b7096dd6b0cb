// A Source that is a file on a server. It notices sequential readers, and reads ahead of each by a
// quarter of what that reader has read. So a long read soon has many requests in flight, and a
// slice costs little more than its own bytes.
#pragma once

#include "io/remote/fetcher.h"
#include "io/source.h"
#include "runtime/sequential_readers.h"

namespace stfs {

class RemoteSource final : public Source {
 public:
  struct Facts {
    // Two files have the same identity only if they have the same bytes. It holds no password, and
    // is empty if nothing is to be cached.
    std::string identity;
    time_t modified;
    bool is_public;
    // For a command that hashes a file and reads it too: a block that is fetched twice must be the
    // same both times, or the hash would vouch for other bytes than were read.
    bool compares_refetches = false;
  };

  // `start` is what a probe has fetched.
  RemoteSource(std::shared_ptr<http::RangedFile> remote, std::shared_ptr<BlockCache> cache,
               const Facts& facts, Bytes start = {});

  uint64_t size() const override { return fetcher_.remote().size(); }
  timespec modified() const override { return {modified_, 0}; }
  bool is_public() const override { return is_public_; }
  bool is_remote() const override { return true; }
  void verify() const override { fetcher_.remote().verify(); }
  std::string published_sha256() const override { return fetcher_.remote().published_sha256(); }
  void drop_cached_bytes() const override { fetcher_.forget(); }
  void prefetch(uint64_t offset, uint64_t length) const override;

 private:
  void fetch(uint64_t offset, MutableBytes out) const override;
  void read_ahead_of(uint64_t offset, uint64_t length) const;

  mutable Fetcher fetcher_;
  time_t modified_;
  bool is_public_;
  mutable std::mutex mutex_;
  // A read of a band of columns skips a little.
  mutable SequentialReaders readers_{32 * KiB, kernel_reordering};
};

}  // namespace stfs
