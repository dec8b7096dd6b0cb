#include "mount/dispatch/band_reads.h"

#include <utility>

#include "base/scratch.h"
#include "mount/dispatch/reply.h"

namespace stfs {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

void BandReads::add(fuse_req_t request, ContentPtr content, uint64_t offset,
                    size_t length) noexcept {
  std::unique_lock lock(mutex_);
  const bool follows = content == waiting_.content && offset == waiting_.offset + waiting_.length &&
                       waiting_.length + length <= largest_batch;
  Batch batch =
      follows ? take_waiting()
              : Batch{.content = std::move(content), .offset = offset, .started = Clock::now()};
  batch.reads[batch.count++] = {request, length};
  batch.length += length;
  if (batch.count < batch.reads.size() && offset + length < batch.content->band_end(batch.offset)) {
    std::swap(batch, waiting_);
    has_waiting_ = true;
  }
  lock.unlock();
  serve(batch);
}

void BandReads::serve_waiting(bool may_grow) noexcept {
  if (!has_waiting_) return;
  std::unique_lock lock(mutex_);
  if (may_grow && Clock::now() - waiting_.started < 1ms) return;
  const Batch due = take_waiting();
  lock.unlock();
  serve(due);
}

BandReads::Batch BandReads::take_waiting() {
  has_waiting_ = false;
  return std::exchange(waiting_, {});
}

// If the band cannot be made, each read is tried alone, so that only those that fail get an error.
void BandReads::serve(const Batch& batch) noexcept {
  std::unique_lock<std::mutex> loan;
  const std::byte* band = nullptr;
  for (Buffer& buffer : buffers_) {
    if (batch.count < 2 || loan) break;
    loan = std::unique_lock(buffer.in_use, std::try_to_lock);
    if (!loan) continue;
    try {
      if (!buffer.bytes) buffer.bytes = std::make_unique_for_overwrite<std::byte[]>(largest_batch);
      batch.content->read(batch.offset, {buffer.bytes.get(), batch.length});
      band = buffer.bytes.get();
    } catch (const std::exception&) {
      band = nullptr;
    }
  }

  uint64_t done = 0;
  for (const Batch::Read& read : std::span(batch.reads).first(batch.count)) {
    answer_read(read.request, [&] {
      if (band != nullptr) return reply_bytes(read.request, band + done, read.length);
      const Scratch alone(read.length);
      batch.content->read(batch.offset + done, alone.bytes());
      reply_bytes(read.request, alone.data(), read.length);
    });
    done += read.length;
  }
}

}  // namespace stfs
