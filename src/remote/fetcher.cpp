#include "remote/fetcher.h"

#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "base/cancellation.h"
#include "base/checked.h"
#include "base/hash_index.h"
#include "base/scope_guard.h"

namespace stfs {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr uint64_t block_size = BlockCache::block_size;
constexpr uint64_t most_bytes = 112 * MiB;
constexpr uint64_t most_bytes_ahead = 80 * MiB;
constexpr uint64_t most_wanted_at_once = 4 * Fetcher::largest_extent;

// What nobody has read by then was fetched for a reader who has left.
constexpr auto abandoned_after = 5s;

// These threads start while the model is loaded, before the daemon blocks the signals that it waits
// for.
void block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void fill(Fetcher::File& file, uint64_t offset, MutableBytes out) {
  size_t first = 0;
  size_t end = out.size();
  if (file.cache) {
    const std::vector<bool> is_present = file.cache->read(file.key, offset, out);
    first = (std::ranges::find(is_present, false) - is_present.begin()) * block_size;
    end = std::min(end,
                   (is_present.rend() - std::find(is_present.rbegin(), is_present.rend(), false)) *
                       block_size);
  }
  if (first >= end) return;
  const MutableBytes missing = out.subspan(first, end - first);
  file.remote->read(offset + first, missing, file.closing.get_token());
  if (file.cache) file.cache->write(file.key, offset + first, missing);
}

// None is 0, which stands for a block that has not been fetched.
std::vector<uint32_t> fingerprints_of(Bytes blocks) {
  std::vector<uint32_t> fingerprints;
  for (size_t at = 0; at < blocks.size(); at += block_size) {
    const Bytes block = blocks.subspan(at, std::min(block_size, blocks.size() - at));
    fingerprints.push_back(std::max<uint32_t>(random_hash(text_of(block)), 1));
  }
  return fingerprints;
}

// Returns false if a block differs from its earlier fetch.
bool remember(std::deque<uint32_t>& known, uint64_t offset, std::span<const uint32_t> fetched) {
  const size_t first = offset / block_size;
  known.resize(std::max(known.size(), first + fetched.size()));
  for (size_t i = 0; i < fetched.size(); ++i) {
    uint32_t& earlier = known[first + i];
    if (earlier != 0 && earlier != fetched[i]) return false;
    earlier = fetched[i];
  }
  return true;
}

}  // namespace

struct Fetcher::Extent {
  enum class State { fresh, queued_ahead, queued_wanted, running, done };

  // Mapped, since a heap would keep what many threads have freed.
  Extent(File& owner, uint64_t start, uint64_t size) : file(&owner), offset(start) {
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    bytes = {static_cast<std::byte*>(memory), size};
  }
  Extent(const Extent&) = delete;
  Extent& operator=(const Extent&) = delete;
  ~Extent() { munmap(bytes.data(), bytes.size()); }

  uint64_t end() const { return offset + bytes.size(); }

  File* file;  // Null once it is dropped.
  uint64_t offset;
  MutableBytes bytes;
  State state = State::fresh;
  std::exception_ptr failure;
  Clock::time_point done_at;
  bool is_ahead = true;
  Extents::iterator place;  // In `ahead_` or `recent_`.
};

std::shared_ptr<Fetcher> Fetcher::shared() {
  static std::mutex mutex;
  static std::weak_ptr<Fetcher> current;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Fetcher> fetcher = current.lock();
  if (!fetcher) current = fetcher = std::make_shared<Fetcher>();
  return fetcher;
}

// The one that holds `offset`. A new one reaches to `end`, or to the next one.
Fetcher::ExtentPtr Fetcher::extent_at(File& file, uint64_t offset, uint64_t end) {
  const auto next = file.extents.upper_bound(offset);
  if (next != file.extents.begin() && std::prev(next)->second->end() > offset)
    return std::prev(next)->second;
  offset -= offset % block_size;
  end = std::min({round_up(std::max(end, offset == 0 ? first_extent : 0), block_size),
                  offset + largest_extent,
                  next != file.extents.end() ? next->first : file.remote->size()});

  for (auto oldest = recent_.begin();
       oldest != recent_.end() && all_bytes_ + (end - offset) > most_bytes;) {
    if (Extent& candidate = **oldest++; candidate.state == Extent::State::done) drop(candidate);
  }
  Extents added{std::make_shared<Extent>(file, offset, end - offset)};
  ExtentPtr extent = added.front();
  file.extents.emplace(offset, extent);
  extent->place = added.begin();
  ahead_.splice(ahead_.end(), added);
  ahead_bytes_ += extent->bytes.size();
  all_bytes_ += extent->bytes.size();
  return extent;
}

void Fetcher::mark_as_read(Extent& extent) {
  recent_.splice(recent_.end(), extent.is_ahead ? ahead_ : recent_, extent.place);
  if (std::exchange(extent.is_ahead, false)) ahead_bytes_ -= extent.bytes.size();
}

void Fetcher::drop(Extent& extent) {
  mark_as_read(extent);
  all_bytes_ -= extent.bytes.size();
  std::exchange(extent.file, nullptr)->extents.erase(extent.offset);
  recent_.erase(extent.place);
}

bool Fetcher::has_room_ahead() {
  while (ahead_bytes_ >= most_bytes_ahead) {
    Extent& oldest = *ahead_.front();
    if (oldest.state != Extent::State::done || Clock::now() - oldest.done_at < abandoned_after)
      return false;
    drop(oldest);
  }
  return true;
}

void Fetcher::start(const ExtentPtr& extent, ThreadPool& threads) {
  const auto queued =
      &threads == &threads_ahead_ ? Extent::State::queued_ahead : Extent::State::queued_wanted;
  if (extent->state >= queued) return;
  threads.submit([this, weak = std::weak_ptr(extent)] {
    if (const ExtentPtr alive = weak.lock()) fetch(alive);
  });
  extent->state = queued;
}

void Fetcher::compare_with_earlier_fetches(File& file, const Extent& extent) {
  const std::vector<uint32_t> fetched = fingerprints_of(extent.bytes);
  std::unique_lock lock(mutex_);
  if (remember(*file.fingerprints, extent.offset, fetched)) return;
  lock.unlock();
  if (file.cache) file.cache->remove(file.key);
  throw Unavailable(
      EIO, fmt::format("the server gave two different answers for the same bytes of {}; try again",
                       file.remote->name()));
}

void Fetcher::fetch(const ExtentPtr& extent) noexcept {
  block_signals();
  std::unique_lock lock(mutex_);
  finished_.wait(lock, [&] { return extent->file == nullptr || extent->file->forgetting == 0; });
  if (extent->file == nullptr || extent->state >= Extent::State::running) return;
  File& file = *extent->file;
  extent->state = Extent::State::running;
  ++file.running;
  lock.unlock();
  std::exception_ptr failure;
  try {
    fill(file, extent->offset, extent->bytes);
    if (file.fingerprints) compare_with_earlier_fetches(file, *extent);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  extent->state = Extent::State::done;
  extent->done_at = Clock::now();
  extent->failure = std::move(failure);
  if (extent->failure && extent->file != nullptr) drop(*extent);
  --file.running;
  finished_.notify_all();
}

void Fetcher::read(File& file, uint64_t offset, MutableBytes out) {
  while (!out.empty()) {
    const uint64_t end = offset + std::min(out.size(), most_wanted_at_once);
    std::vector<ExtentPtr> needed;
    std::unique_lock lock(mutex_);
    for (uint64_t at = offset; at < end; at = needed.back()->end()) {
      const ExtentPtr& extent = needed.emplace_back(extent_at(file, at, offset + out.size()));
      mark_as_read(*extent);
      start(extent, threads_wanted_);
    }
    for (const ExtentPtr& extent : needed) {
      while (
          !finished_.wait_for(lock, 20ms, [&] { return extent->state == Extent::State::done; })) {
        lock.unlock();
        Cancellation::check();
        lock.lock();
      }
      if (extent->failure) std::rethrow_exception(extent->failure);
    }
    lock.unlock();
    for (const ExtentPtr& extent : needed) {
      const size_t length = std::min(out.size(), extent->end() - offset);
      std::copy_n(extent->bytes.data() + (offset - extent->offset), length, out.data());
      offset += length;
      out = out.subspan(length);
    }
  }
}

uint64_t Fetcher::read_ahead(File& file, uint64_t offset, uint64_t end, uint64_t piece) {
  const std::lock_guard lock(mutex_);
  while (offset < end && has_room_ahead()) {
    const ExtentPtr extent = extent_at(file, offset, std::min(end, offset + piece));
    start(extent, threads_ahead_);
    offset = extent->end();
  }
  return offset;
}

void Fetcher::adopt(File& file, Bytes start) {
  if (start.empty() || start.size() != std::min(first_extent, file.remote->size())) return;
  const std::lock_guard lock(mutex_);
  const ExtentPtr extent = extent_at(file, 0, start.size());
  std::ranges::copy(start, extent->bytes.begin());
  if (file.fingerprints) remember(*file.fingerprints, 0, fingerprints_of(start));
  extent->state = Extent::State::done;
  mark_as_read(*extent);
}

// A running fetch could put the old bytes back, so it is awaited. Queued extents hold nothing yet,
// and stay, because a reader may be waiting for them.
void Fetcher::forget(File& file) {
  std::unique_lock lock(mutex_);
  ++file.forgetting;
  finished_.wait(lock, [&] { return file.running == 0; });
  for (auto next = file.extents.begin(); next != file.extents.end();) {
    if (Extent& extent = *(next++)->second; extent.state == Extent::State::done) drop(extent);
  }
  lock.unlock();
  const ScopeGuard resume([&] {
    lock.lock();
    --file.forgetting;
    finished_.notify_all();
  });
  if (file.cache) file.cache->remove(file.key);
}

void Fetcher::close(File& file) {
  file.closing.request_stop();
  std::unique_lock lock(mutex_);
  while (!file.extents.empty()) drop(*file.extents.begin()->second);
  finished_.wait(lock, [&] { return file.running == 0; });
}

}  // namespace stfs
