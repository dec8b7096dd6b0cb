#include "mount/dispatch/slow_reads.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/parallel.h"
#include "base/scope_guard.h"
#include "base/scratch.h"
#include "mount/dispatch/reply.h"

namespace stfs {
namespace {

using namespace std::chrono_literals;

// On Linux this is the thread's own, and the threads that it starts inherit it.
void lower_priority() {
  constexpr int niceness = 10;
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, getpid()) + niceness);
}

}  // namespace

void SlowReads::start(fuse_req_t request, ContentPtr content, uint64_t offset, size_t length) {
  const std::lock_guard lock(mutex_);
  if (!is_watching_) watcher_->submit([this] { watch(); });
  is_watching_ = true;
  Reads fresh{{request}};
  threads_->submit([=, this, read = fresh.begin(), content = std::move(content)] {
    serve(read, *content, offset, length);
  });
  reads_.splice(reads_.end(), fresh);
}

// A short reply would be taken for the end of the file by tar, so there is none.
void SlowReads::serve(Reads::iterator read, const Content& content, uint64_t offset,
                      size_t length) {
  lower_priority();
  const auto leave = [&] {
    const std::lock_guard lock(mutex_);
    reads_.erase(read);
  };
  std::unique_lock lock(mutex_);
  read->has_started = true;
  lock.unlock();
  fuse_req_t request = read->request;
  if (request == nullptr) return leave();
  answer_read(request, [&] {
    std::optional<Scratch> buffer;
    {
      const ScopeGuard on_exit(leave);
      const std::stop_callback on_closing(closing_.get_token(), [&] { read->end.request_stop(); });
      const Cancellation::Test is_stopped = [&] { return read->end.stop_requested(); };
      const Cancellation cancellation(&is_stopped);
      content.read_until(offset, buffer.emplace(length).bytes(), read->end.get_token());
    }
    reply_bytes(request, buffer->data(), length);
  });
}

void SlowReads::watch() {
  while (sleep_unless_stopped(20ms, closing_.get_token())) {
    const std::lock_guard lock(mutex_);
    is_watching_ = !reads_.empty();
    if (!is_watching_) return;
    for (Read& read : reads_) {
      if (read.request == nullptr || !should_end(read.request)) continue;
      read.end.request_stop();
      if (!read.has_started) fuse_reply_err(std::exchange(read.request, nullptr), EINTR);
    }
  }
}

void SlowReads::stop() {
  closing_.request_stop();
  threads_.reset();
  watcher_.reset();
}

}  // namespace stfs
