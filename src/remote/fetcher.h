// Turns the reads of all remote files into requests, and keeps what they bring in bounded memory.
//
// A file is fetched in extents: runs of whole blocks, each of which one thread takes from the cache
// on disk, or else with one request. An extent is wanted by a reader who waits, or it is ahead:
//
//     ahead, queued --> being fetched --> fetched, unread --> recently read --> dropped
//          |                  ^
//          '-- a reader comes to need it, and it gets a thread of its own
//
// Readers never fetch for themselves, so they can be killed; and a wanted extent never queues
// behind others, so a stalled request blocks only those who need its bytes. A failed extent is
// forgotten, and the next read tries again.
#pragma once

#include <deque>
#include <list>
#include <map>

#include "base/thread_pool.h"
#include "remote/block_cache.h"
#include "remote/http/ranges.h"

namespace stfs {

class Fetcher {
  struct Extent;
  using ExtentPtr = std::shared_ptr<Extent>;
  using Extents = std::list<ExtentPtr>;

 public:
  struct File {
    std::shared_ptr<http::RangedFile> remote;
    std::shared_ptr<BlockCache> cache;  // It may be null.
    std::string key;
    // If it is there, it gets 32 bits of each fetched block's hash, by the block's number.
    std::optional<std::deque<uint32_t>> fingerprints;

    // The rest is the Fetcher's.
    std::map<uint64_t, ExtentPtr> extents;  // By offset. They do not overlap.
    std::stop_source closing;
    size_t running = 0;
    size_t forgetting = 0;  // No fetch starts while this is above 0.
  };

  static constexpr uint64_t largest_extent = 4 * MiB;
  // A first read gets this much, which holds most headers whole.
  static constexpr uint64_t first_extent = 128 * KiB;

  // There is one in a process for as long as any remote file is open, so the bounds hold for all.
  static std::shared_ptr<Fetcher> shared();

  void read(File& file, uint64_t offset, MutableBytes out);

  // Starts on what is missing of the range, in requests of `piece` bytes. Returns how far it came
  // before the memory for reading ahead ran out.
  uint64_t read_ahead(File& file, uint64_t offset, uint64_t end, uint64_t piece = largest_extent);

  // Takes the file's first bytes, which were fetched already.
  void adopt(File& file, Bytes start);

  // Removes what was fetched of the file, from memory and from the cache on disk.
  void forget(File& file);

  // Returns when no thread uses the file.
  void close(File& file);

 private:
  void start(const ExtentPtr& extent, ThreadPool& threads);
  void fetch(const ExtentPtr& extent) noexcept;
  void compare_with_earlier_fetches(File& file, const Extent& extent);
  // These need the lock.
  ExtentPtr extent_at(File& file, uint64_t offset, uint64_t end);
  void mark_as_read(Extent& extent);
  bool has_room_ahead();
  void drop(Extent& extent);

  std::mutex mutex_;
  std::condition_variable finished_;
  Extents ahead_;   // Oldest first,
  Extents recent_;  // and least recently read first.
  uint64_t ahead_bytes_ = 0;
  uint64_t all_bytes_ = 0;
  ThreadPool threads_ahead_{16};
  ThreadPool threads_wanted_{256};
};

}  // namespace stfs
