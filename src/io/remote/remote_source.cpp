#include "io/remote/remote_source.h"

#include <algorithm>

#include "base/sha256.h"

namespace stfs {
namespace {

constexpr uint64_t largest_window = 64 * MiB;
constexpr uint64_t smallest_piece = 128 * KiB;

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
  read_ahead_of(offset, out.size());
  fetcher_.read(offset, out);
}

void RemoteSource::read_ahead_of(uint64_t offset, uint64_t length) const {
  const std::lock_guard lock(mutex_);
  SequentialReaders::Reader& reader = readers_.follow(offset, length);
  const uint64_t window = std::min(reader.before / 4, largest_window);
  const uint64_t piece = std::clamp(window / 8, smallest_piece, Fetcher::largest_extent);
  const uint64_t from = std::max(reader.frontier, reader.end);
  const uint64_t to = reader.end + window;
  if (to >= from + piece)
    reader.frontier = fetcher_.read_ahead(from, std::min(size(), to - (to - from) % piece), piece);
}

}  // namespace stfs
