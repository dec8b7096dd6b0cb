#include "mount/dispatch/slow_reads.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/scratch.h"
#include "mount/dispatch/interruption.h"
#include "mount/dispatch/reply.h"

namespace stfs {
namespace {

// On Linux this is the thread's own, and the threads that it starts inherit it.
void lower_priority() {
  constexpr int niceness = 10;
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, getpid()) + niceness);
}

}  // namespace

void SlowReads::start(fuse_req_t request, ContentPtr content, uint64_t offset, size_t length,
                      bool may_be_short) {
  threads_->submit([=, content = std::move(content), closing = closing_.get_token()] {
    lower_priority();
    answer_read(request, [&] {
      const Scratch buffer(length);
      size_t filled = length;
      if (const Interruption interruption(request, closing); may_be_short) {
        filled = content->read_some(offset, buffer.bytes(), interruption.token());
      } else {
        read_fully(*content, offset, buffer.bytes(), interruption.token());
      }
      reply_bytes(request, buffer.data(), filled);
    });
  });
}

void SlowReads::stop() {
  closing_.request_stop();
  threads_.reset();
}

}  // namespace stfs
