#include "gpu/pump.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

#include "base/checked.h"
#include "base/error.h"
#include "gpu/failure.h"
#include "runtime/parallel.h"

namespace stfs::gpu {
namespace {

// The size is sealed: the worker may run as another user, and could otherwise truncate the ring.
Descriptor make_memory(size_t size) {
  Descriptor memory(memfd_create("safetensors-fs ring", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory || ftruncate(memory.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    fail_errno("cannot make a ring of {} bytes", size);
  }
  return memory;
}

// Each transfer starts at a multiple of this, so that an odd size misaligns no later transfer.
constexpr uint64_t alignment = 256;

// The transfers laid end to end and cut into loads of one slot each. Small transfers share a load.
class Loads {
 public:
  explicit Loads(std::span<const Transfer> transfers) : transfers_(transfers) {
    for (const Transfer& transfer : transfers) {
      starts_.push_back(round_up(end_, alignment));
      if (transfer.length > 0) end_ = starts_.back() + transfer.length;
    }
  }

  size_t count() const { return divide_up(end_, Ring::slot_size); }

  uint64_t bytes_before(size_t load) const {
    const uint64_t position = load * Ring::slot_size;
    uint64_t bytes = 0;
    for (size_t i = 0; i < starts_.size() && starts_[i] < position; ++i) {
      bytes += std::min(transfers_[i].length, position - starts_[i]);
    }
    return bytes;
  }

  std::vector<Piece> fill(size_t load, MutableBytes slot) const {
    const uint64_t begin = load * Ring::slot_size;
    const uint64_t end = begin + Ring::slot_size;
    std::vector<Piece> pieces;
    uint64_t last_allocation = 0;
    size_t i = std::ranges::upper_bound(starts_, begin) - starts_.begin() - 1;
    for (; i < starts_.size() && starts_[i] < end; ++i) {
      const Transfer& transfer = transfers_[i];
      const uint64_t from = std::max(begin, starts_[i]);
      const uint64_t to = std::min(end, starts_[i] + transfer.length);
      if (from >= to) continue;
      const Piece piece{transfer.address + (from - starts_[i]), static_cast<uint32_t>(from - begin),
                        static_cast<uint32_t>(to - from)};
      read(i, from - starts_[i], slot.subspan(piece.slot_offset, piece.length));
      if (!pieces.empty() && transfer.allocation == last_allocation &&
          continues(pieces.back(), piece)) {
        pieces.back().length += piece.length;
      } else {
        pieces.push_back(piece);
      }
      last_allocation = transfer.allocation;
    }
    return pieces;
  }

 private:
  static bool continues(const Piece& first, const Piece& second) {
    return first.address + first.length == second.address &&
           first.slot_offset + first.length == second.slot_offset;
  }

  // EIO for any cause: the ioctls give other errnos meanings of their own (failure.h).
  void read(size_t index, uint64_t offset, MutableBytes out) const {
    try {
      transfers_[index].content->read(transfers_[index].offset + offset, out);
    } catch (const Error& error) {
      if (error.code() == EINTR) throw;
      throw Failure(EIO, error.what(), 0, static_cast<int>(index));
    }
  }

  std::span<const Transfer> transfers_;
  std::vector<uint64_t> starts_;
  uint64_t end_ = 0;
};

}  // namespace

size_t Ring::usual_slot_count() {
  return 2 * std::max<size_t>(useful_cores(), 2);
}

Ring::Ring(size_t slot_count) : Ring(make_memory(slot_count * slot_size)) {}

Ring::Ring(Descriptor memory) : memory_(std::move(memory)) {
  struct stat status {};
  if (fstat(descriptor(), &status) != 0) fail_errno("cannot examine the ring");
  const size_t size = status.st_size;
  void* address =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, descriptor(), 0);
  if (address == MAP_FAILED) fail_errno("cannot map a ring of {} bytes", size);
  bytes_ = {static_cast<std::byte*>(address), size};
}

Ring::~Ring() {
  munmap(bytes_.data(), bytes_.size());
}

uint64_t pump(std::span<const Transfer> transfers, const Ring& ring, Drain& drain, Reads reads) {
  const Loads loads(transfers);
  std::mutex mutex;
  std::vector<bool> is_taken(ring.slot_count());
  // Waits until the slot is free. A taken slot has always been sent, so the drain will return it.
  const auto take = [&](size_t slot) {
    const std::lock_guard lock(mutex);
    while (is_taken[slot]) is_taken[drain.take_back()] = false;
    is_taken[slot] = true;
  };
  std::atomic<size_t> next_load = 0;
  std::atomic<bool> has_failed = false;
  const auto is_over = [&] {
    return has_failed || (next_load >= ring.slot_count() && Cancellation::is_requested());
  };

  // Each thread keeps to slots of its own, so that their cache lines stay on one core.
  const size_t threads = std::min({useful_cores(), ring.slot_count(), loads.count()});
  parallel_for_blocking(threads, threads, [&](size_t thread) {
    try {
      size_t slot = thread;
      for (size_t load = 0; !is_over() && (load = next_load++) < loads.count();) {
        take(slot);
        const Cancellation tests(reads == Reads::cancellable ? Cancellation::current() : nullptr);
        drain.send(slot, loads.fill(load, ring.slot(slot)));
        slot = slot + threads < ring.slot_count() ? slot + threads : thread;
      }
    } catch (...) {
      has_failed = true;
      throw;
    }
  });
  return loads.bytes_before(next_load);
}

}  // namespace stfs::gpu
