// Turns the reads of one remote file into requests.
//
// The file is fetched in extents: runs of whole blocks, each of which one thread takes from the
// cache on disk, or else with one request. An extent is either "wanted", by a reader who waits for
// it, or "ahead" of any reader:
//
//     ahead, queued --> being fetched --> fetched, unread --> in the memory cache --> dropped
//          |                  ^
//          '-- a reader comes to need it, and it gets a thread of its own
//
// Readers never fetch for themselves, so they can be killed; and a wanted extent never queues
// behind others, so a stalled request blocks only those who need its bytes. A failed extent is
// forgotten, and the next read tries again. The bounds on threads and memory hold for all files.
#pragma once

#include <deque>
#include <map>

#include "base/scope_guard.h"
#include "io/remote/block_cache.h"
#include "io/remote/http/ranges.h"
#include "runtime/cache.h"

namespace stfs {

class Fetcher : Immovable {
 public:
  static constexpr uint64_t largest_extent = 4 * MiB;
  // A first read gets this much, which holds most headers whole.
  static constexpr uint64_t first_extent = 128 * KiB;

  // `cache` may be null. `key` names the file in it.
  Fetcher(std::shared_ptr<http::RangedFile> remote, std::shared_ptr<BlockCache> cache,
          std::string key, bool compares_refetches);
  ~Fetcher();

  const http::RangedFile& remote() const { return *remote_; }

  void read(uint64_t offset, MutableBytes out);

  // Starts on what is missing of the range, in requests of `piece` bytes. Returns how far it came
  // before the memory for reading ahead ran out.
  uint64_t read_ahead(uint64_t offset, uint64_t end, uint64_t piece = largest_extent);

  // Takes the file's first bytes, which were fetched already.
  void adopt(Bytes start);

  // Removes what was fetched of the file, from memory and from the cache on disk.
  void forget();

 private:
  struct Extent;
  struct Shared;
  using ExtentPtr = std::shared_ptr<Extent>;

  static void run(const std::weak_ptr<Extent>& queued) noexcept;
  void fetch(const Extent& extent);
  // These need the shared lock.
  ExtentPtr find_extent(uint64_t offset);
  ExtentPtr add_extent(uint64_t offset, uint64_t end, bool is_ahead);
  void start(const ExtentPtr& extent, bool is_wanted);
  void remove(Extent& extent);
  void keep(const ExtentPtr& extent) noexcept;
  static bool has_room_ahead();
  bool matches_earlier_fetches(uint64_t offset, std::span<const uint32_t> fingerprints);

  static const Cache<Extent> recently_read;

  const std::shared_ptr<http::RangedFile> remote_;
  const std::shared_ptr<BlockCache> cache_;
  const std::string key_;
  std::map<uint64_t, ExtentPtr> pending_;  // By offset: those that are not fetched, or not read.
  // With `compares_refetches`: 32 bits of each fetched block's hash, by the block's number.
  std::optional<std::deque<uint32_t>> fingerprints_;
  std::atomic<bool> is_closing_ = false;
  size_t running_ = 0;
  size_t forgetting_ = 0;  // No fetch starts while this is above 0.
};

}  // namespace stfs
