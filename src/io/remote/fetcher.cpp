#include "io/remote/fetcher.h"

#include <algorithm>
#include <list>

#include "base/checked.h"
#include "base/hash_index.h"
#include "runtime/cancellation.h"
#include "runtime/process_wide.h"
#include "runtime/thread_pool.h"

namespace stfs {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t block_size = BlockCache::block_size;
constexpr uint64_t most_bytes_ahead = 80 * MiB;
constexpr uint64_t most_wanted_at_once = 4 * Fetcher::largest_extent;

// What nobody has read by then was fetched for a reader who has left.
constexpr std::chrono::seconds abandoned_after(5);

// Each reader gets an exception of its own. ThreadSanitizer cannot see the count of references that
// guards a shared one, and would report a race.
[[noreturn]] void throw_copy_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Unavailable& error) {
    throw Unavailable(error.code(), error.what());
  } catch (const Error& error) {
    throw Error(error.code(), error.what());
  }
}

// No fingerprint is 0, since 0 stands for a block that has not been fetched.
std::vector<uint32_t> fingerprints_of(Bytes blocks) {
  std::vector<uint32_t> fingerprints;
  for (size_t at = 0; at < blocks.size(); at += block_size) {
    const Bytes block = blocks.subspan(at, std::min(block_size, blocks.size() - at));
    fingerprints.push_back(std::max<uint32_t>(random_hash(text_of(block)), 1));
  }
  return fingerprints;
}

}  // namespace

struct Fetcher::Extent {
  enum class State { fresh, queued_ahead, queued_wanted, running, done };

  Extent(Fetcher& fetcher, uint64_t start, uint64_t size)
      : owner(&fetcher), offset(start), pages(size) {}

  uint64_t size() const { return pages.bytes().size(); }
  uint64_t end() const { return offset + size(); }

  Fetcher* owner;  // Null once it is no longer pending.
  uint64_t offset;
  Pages pages;
  State state = State::fresh;
  std::exception_ptr failure;
  Clock::time_point done_at;
  // These two are set only while the extent is ahead.
  std::optional<Reservation> reservation;
  std::list<Extent*>::iterator place;
};

struct Fetcher::Shared {
  void end_being_ahead(Extent& extent) {
    if (!extent.reservation) return;
    extent.reservation.reset();
    ahead.erase(extent.place);
    ahead_bytes -= extent.size();
  }

  std::mutex mutex;  // It guards every fetcher and extent too.
  std::condition_variable finished;
  std::list<Extent*> ahead;  // Oldest first.
  uint64_t ahead_bytes = 0;
  Jobs fetching_ahead{ThreadPool::blocking, 16};
  Jobs fetching_wanted{ThreadPool::blocking, 256};
};

constinit const Cache<Fetcher::Extent> Fetcher::recently_read(64 * MiB);

Fetcher::Fetcher(std::shared_ptr<http::RangedFile> remote, std::shared_ptr<BlockCache> cache,
                 std::string key, bool compares_refetches)
    : remote_(std::move(remote)), cache_(std::move(cache)), key_(std::move(key)) {
  if (compares_refetches) fingerprints_.emplace();
}

Fetcher::~Fetcher() {
  auto& shared = process_wide<Shared>();
  is_closing_ = true;
  std::unique_lock lock(shared.mutex);
  while (!pending_.empty()) remove(*pending_.begin()->second);
  shared.finished.wait(lock, [&] { return running_ == 0; });
  recently_read.forget(this);
}

// The extent that holds `offset`, or null.
Fetcher::ExtentPtr Fetcher::find_extent(uint64_t offset) {
  const auto next = pending_.upper_bound(offset);
  if (next != pending_.begin() && std::prev(next)->second->end() > offset)
    return std::prev(next)->second;
  ExtentPtr kept = recently_read.at_or_before({this, offset});
  return kept && kept->end() > offset ? kept : nullptr;
}

// The new extent reaches to `end`, or to the next extent. Null if the extent is ahead, and the
// budget has no room.
Fetcher::ExtentPtr Fetcher::add_extent(uint64_t offset, uint64_t end, bool is_ahead) {
  const auto next = pending_.upper_bound(offset);
  offset -= offset % block_size;
  end = std::min({round_up(std::max(end, offset == 0 ? first_extent : 0), block_size),
                  offset + largest_extent, next != pending_.end() ? next->first : remote_->size(),
                  recently_read.number_after({this, offset}).value_or(UINT64_MAX)});
  std::optional<Reservation> reservation;
  if (is_ahead && !(reservation = Reservation::try_to_take(end - offset))) return nullptr;

  auto extent = std::make_shared<Extent>(*this, offset, end - offset);
  std::list<Extent*> place{extent.get()};
  pending_.emplace(offset, extent);
  if (is_ahead) {
    auto& shared = process_wide<Shared>();
    extent->reservation = std::move(reservation);
    extent->place = place.begin();
    shared.ahead.splice(shared.ahead.end(), place);
    shared.ahead_bytes += extent->size();
  }
  return extent;
}

void Fetcher::remove(Extent& extent) {
  process_wide<Shared>().end_being_ahead(extent);
  extent.owner = nullptr;
  pending_.erase(uint64_t{extent.offset});
}

// For an extent that has been fetched and wanted.
void Fetcher::keep(const ExtentPtr& extent) noexcept {
  remove(*extent);
  try {
    recently_read.get({this, extent->offset}, extent->size(), [&] { return extent; });
  } catch (const std::exception&) {
    // The extent's readers hold it, and a later reader fetches it again.
  }
}

bool Fetcher::has_room_ahead() {
  auto& shared = process_wide<Shared>();
  while (shared.ahead_bytes >= most_bytes_ahead) {
    Extent& oldest = *shared.ahead.front();
    if (oldest.state != Extent::State::done || Clock::now() - oldest.done_at < abandoned_after)
      return false;
    oldest.owner->remove(oldest);
  }
  return true;
}

void Fetcher::start(const ExtentPtr& extent, bool is_wanted) {
  auto& shared = process_wide<Shared>();
  if (is_wanted) shared.end_being_ahead(*extent);
  if (is_wanted && extent->state == Extent::State::done && extent->owner != nullptr) keep(extent);
  const auto queued = is_wanted ? Extent::State::queued_wanted : Extent::State::queued_ahead;
  if (extent->state >= queued) return;
  (is_wanted ? shared.fetching_wanted : shared.fetching_ahead)
      .submit([weak = std::weak_ptr(extent)] { run(weak); });
  extent->state = queued;
}

void Fetcher::run(const std::weak_ptr<Extent>& queued) noexcept {
  const ExtentPtr extent = queued.lock();
  if (!extent) return;
  auto& shared = process_wide<Shared>();
  std::unique_lock lock(shared.mutex);
  shared.finished.wait(lock,
                       [&] { return extent->owner == nullptr || extent->owner->forgetting_ == 0; });
  if (extent->owner == nullptr || extent->state >= Extent::State::running) return;
  Fetcher& owner = *extent->owner;
  extent->state = Extent::State::running;
  ++owner.running_;
  lock.unlock();
  std::exception_ptr failure;
  try {
    const Cancellation cancellation([&owner] { return owner.is_closing_.load(); });
    owner.fetch(*extent);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  extent->state = Extent::State::done;
  extent->done_at = Clock::now();
  extent->failure = std::move(failure);
  if (extent->owner != nullptr && extent->failure) owner.remove(*extent);
  if (extent->owner != nullptr && !extent->reservation) owner.keep(extent);
  --owner.running_;
  shared.finished.notify_all();
}

// One request covers all that the cache on disk lacks.
void Fetcher::fetch(const Extent& extent) {
  const MutableBytes out = extent.pages.bytes();
  size_t first = 0;
  size_t end = out.size();
  if (cache_) {
    const std::vector<bool> is_present = cache_->read(key_, extent.offset, out);
    first = (std::ranges::find(is_present, false) - is_present.begin()) * block_size;
    const auto last_missing = std::find(is_present.rbegin(), is_present.rend(), false);
    end = std::min(end, (is_present.rend() - last_missing) * block_size);
  }
  if (first < end) {
    const MutableBytes missing = out.subspan(first, end - first);
    remote_->read(extent.offset + first, missing);
    if (cache_) cache_->write(key_, extent.offset + first, missing);
  }

  if (!fingerprints_) return;
  const std::vector<uint32_t> fingerprints = fingerprints_of(out);
  std::unique_lock lock(process_wide<Shared>().mutex);
  if (matches_earlier_fetches(extent.offset, fingerprints)) return;
  lock.unlock();
  if (cache_) cache_->remove(key_);
  throw Unavailable(
      EIO, fmt::format("the server gave two different answers for the same bytes of {}; try again",
                       remote_->name()));
}

bool Fetcher::matches_earlier_fetches(uint64_t offset, std::span<const uint32_t> fingerprints) {
  if (!fingerprints_) return true;
  const size_t first = offset / block_size;
  fingerprints_->resize(std::max(fingerprints_->size(), first + fingerprints.size()));
  for (size_t i = 0; i < fingerprints.size(); ++i) {
    uint32_t& earlier = (*fingerprints_)[first + i];
    if (earlier != 0 && earlier != fingerprints[i]) return false;
    earlier = fingerprints[i];
  }
  return true;
}

void Fetcher::read(uint64_t offset, MutableBytes out) {
  auto& shared = process_wide<Shared>();
  while (!out.empty()) {
    const uint64_t end = offset + std::min(out.size(), most_wanted_at_once);
    std::vector<ExtentPtr> needed;
    std::unique_lock lock(shared.mutex);
    for (uint64_t at = offset; at < end; at = needed.back()->end()) {
      ExtentPtr& extent = needed.emplace_back(find_extent(at));
      if (!extent) extent = add_extent(at, offset + out.size(), false);
      start(extent, true);
    }
    for (const ExtentPtr& extent : needed) {
      Cancellation::wait(shared.finished, lock,
                         [&] { return extent->state == Extent::State::done; });
      if (extent->failure) throw_copy_of(extent->failure);
    }
    lock.unlock();
    for (const ExtentPtr& extent : needed) {
      const size_t length = std::min(out.size(), extent->end() - offset);
      std::copy_n(extent->pages.bytes().data() + (offset - extent->offset), length, out.data());
      offset += length;
      out = out.subspan(length);
    }
  }
}

uint64_t Fetcher::read_ahead(uint64_t offset, uint64_t end, uint64_t piece) {
  const std::lock_guard lock(process_wide<Shared>().mutex);
  while (offset < end && has_room_ahead()) {
    ExtentPtr extent = find_extent(offset);
    if (!extent) extent = add_extent(offset, std::min(end, offset + piece), true);
    if (!extent) break;
    start(extent, false);
    offset = extent->end();
  }
  return offset;
}

void Fetcher::adopt(Bytes start) {
  if (start.empty() || start.size() != std::min(first_extent, remote_->size())) return;
  const std::lock_guard lock(process_wide<Shared>().mutex);
  matches_earlier_fetches(0, fingerprints_of(start));
  const ExtentPtr extent = add_extent(0, start.size(), false);
  std::ranges::copy(start, extent->pages.bytes().begin());
  extent->state = Extent::State::done;
  keep(extent);
}

// A running fetch could put the old bytes back, so it is awaited. Queued extents hold nothing yet,
// and stay, because a reader may be waiting for them.
void Fetcher::forget() {
  auto& shared = process_wide<Shared>();
  std::unique_lock lock(shared.mutex);
  ++forgetting_;
  shared.finished.wait(lock, [&] { return running_ == 0; });
  for (auto next = pending_.begin(); next != pending_.end();) {
    if (Extent& extent = *(next++)->second; extent.state == Extent::State::done) remove(extent);
  }
  recently_read.forget(this);
  lock.unlock();
  const ScopeGuard resume([&] {
    lock.lock();
    --forgetting_;
    shared.finished.notify_all();
  });
  if (cache_) cache_->remove(key_);
}

}  // namespace stfs
