#include "mount/dispatch/slow_reads.h"

#include "base/scratch.h"
#include "mount/dispatch/reply.h"

namespace stfs {
namespace {

constexpr std::chrono::milliseconds watching_period(20);

}  // namespace

void SlowReads::start(fuse_req_t request, ContentPtr content, uint64_t offset, size_t length) {
  const std::lock_guard lock(mutex_);
  if (unanswered_ >= most_at_once) watcher_.arm(watching_period);
  Waiting fresh{request};
  running_.submit([=, this, place = fresh.begin(), content = std::move(content)] {
    serve(place, *content, offset, length);
    --unanswered_;
  });
  waiting_.splice(waiting_.end(), fresh);
  ++unanswered_;
}

// tar would take a short reply for the end of the file, so no reply is short.
void SlowReads::serve(Waiting::iterator place, const Content& content, uint64_t offset,
                      size_t length) {
  std::unique_lock lock(mutex_);
  fuse_req_t request = *place;
  waiting_.erase(place);
  lock.unlock();
  if (request == nullptr) return;
  answer_read(request, [&] {
    const Cancellation cancellation([this] { return is_stopping_.load(); });
    const Scratch buffer(length);
    content.read(offset, buffer.bytes());
    reply_bytes(request, buffer.data(), length);
  });
}

// Only for reads that are waiting: a running read checks for its own cancellation.
void SlowReads::answer_readers_who_left() noexcept {
  const std::lock_guard lock(mutex_);
  for (fuse_req_t& request : waiting_) {
    if (request != nullptr && should_end(request))
      fuse_reply_err(std::exchange(request, nullptr), EINTR);
  }
  // If that fails, the readers who left are answered when their turn comes.
  if (!waiting_.empty()) watcher_.try_to_arm(watching_period);
}

void SlowReads::stop() {
  is_stopping_ = true;
  running_.finish();
  watcher_.stop();
}

}  // namespace stfs
