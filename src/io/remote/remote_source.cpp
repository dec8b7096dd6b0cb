#include "io/remote/remote_source.h"

#include <algorithm>

#include "base/sha256.h"

namespace stfs {
namespace {

constexpr uint64_t largest_window = 64 * MiB;
constexpr uint64_t smallest_piece = 128 * KiB;

// A read of a band of columns skips a little, and the kernel's reads overtake each other.
constexpr uint64_t sequential_gap = 32 * KiB;
constexpr uint64_t most_reordering = 8 * MiB;

}  // namespace

RemoteSource::RemoteSource(std::shared_ptr<http::RangedFile> remote,
                           std::shared_ptr<BlockCache> cache, const Facts& facts, Bytes start)
    : Source(remote->name()),
      fetcher_(std::move(remote), facts.identity.empty() ? nullptr : std::move(cache),
               Sha256().add(bytes_of(facts.identity)).finish_hex().substr(0, 32),
               facts.compares_refetches),
      modified_(facts.modified),
      is_public_(facts.is_public) {
  fetcher_.adopt(start);
}

void RemoteSource::prefetch(uint64_t offset, uint64_t length) const {
  if (offset < size()) fetcher_.read_ahead(offset, offset + std::min(length, size() - offset));
}

void RemoteSource::fetch(uint64_t offset, MutableBytes out) const {
  verify();
  follow_stream(offset, offset + out.size());
  fetcher_.read(offset, out);
}

void RemoteSource::follow_stream(uint64_t offset, uint64_t end) const {
  const std::lock_guard lock(mutex_);
  const auto is_continued = [&](const Stream& stream) {
    const uint64_t slack = std::min(stream.length, most_reordering);
    return offset + slack >= stream.end && offset <= stream.end + sequential_gap + slack / 2;
  };
  auto* found = std::find_if(streams_.begin(), streams_.end() - 1, is_continued);
  if (!is_continued(*found)) *found = {offset};
  std::rotate(streams_.begin(), found, found + 1);
  Stream& stream = streams_.front();

  // This read does not count yet, so that one large read causes nothing more.
  const uint64_t window = std::min(stream.length / 4, largest_window);
  if (end > stream.end) {
    stream.length += std::min(end - stream.end, end - offset + sequential_gap);
    stream.end = end;
  }
  const uint64_t piece = std::clamp(window / 8, smallest_piece, Fetcher::largest_extent);
  const uint64_t from = std::max(stream.frontier, stream.end);
  const uint64_t to = stream.end + window;
  if (to >= from + piece)
    stream.frontier = fetcher_.read_ahead(from, std::min(size(), to - (to - from) % piece), piece);
}

}  // namespace stfs
