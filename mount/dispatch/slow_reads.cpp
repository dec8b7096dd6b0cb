#include "mount/dispatch/slow_reads.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/parallel.h"
#include "base/scratch.h"
#include "mount/dispatch/interruption.h"
#include "mount/dispatch/reply.h"
#include "mount/requester.h"

namespace stfs {
namespace {

using namespace std::chrono_literals;

// On Linux this is the thread's own, and the threads that it starts inherit it.
void lower_priority() {
  constexpr int niceness = 10;
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, getpid()) + niceness);
}

// The kernel tells us of a request's first signal only. From then on, this watches for one that is
// meant to end the reader.
class EndWatch {
 public:
  EndWatch(fuse_req_t request, const std::stop_token& closing)
      : reader_(fuse_req_ctx(request)->pid),
        on_closing_(closing, [this] { end_.request_stop(); }),
        interruption_(request, {}),
        on_signal_(interruption_.token(), [this] { start_watching(); }) {}

  std::stop_token token() const { return end_.get_token(); }

 private:
  using Callback = std::stop_callback<std::function<void()>>;

  void start_watching() noexcept {
    try {
      watcher_ = std::jthread([this](const std::stop_token& is_answered) { watch(is_answered); });
    } catch (const std::exception&) {
      end_.request_stop();
    }
  }

  void watch(const std::stop_token& is_answered) noexcept {
    try {
      while (!is_told_to_end(reader_) && sleep_unless_stopped(20ms, is_answered)) continue;
    } catch (const std::exception&) {
      // A read that can be ended matters more than one that survives every signal.
    }
    end_.request_stop();
  }

  const pid_t reader_;
  std::stop_source end_;
  Callback on_closing_;
  std::jthread watcher_;
  Interruption interruption_;
  Callback on_signal_;
};

}  // namespace

// A short reply would be taken for the end of the file by tar, so there is none.
void SlowReads::start(fuse_req_t request, ContentPtr content, uint64_t offset, size_t length) {
  threads_->submit([=, content = std::move(content), closing = closing_.get_token()] {
    lower_priority();
    answer_read(request, [&] {
      const Scratch buffer(length);
      content->read_until(offset, buffer.bytes(), EndWatch(request, closing).token());
      reply_bytes(request, buffer.data(), length);
    });
  });
}

void SlowReads::stop() {
  closing_.request_stop();
  threads_.reset();
}

}  // namespace stfs
