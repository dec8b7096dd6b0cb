// The one place where exceptions become errno. Every request gets exactly one reply: a handler
// replies as its last act, and a reply that fails has still freed the request.
#pragma once

#include <fuse_lowlevel.h>

#include "base/error.h"
#include "mount/log.h"
#include "mount/requester.h"
#include "runtime/cancellation.h"

namespace stfs {

// The kernel reports only the first signal that interrupts a request, so from then on the reader's
// pending signals are polled.
inline bool should_end(fuse_req_t request) noexcept {
  try {
    return fuse_req_interrupted(request) != 0 && is_told_to_end(fuse_req_ctx(request)->pid);
  } catch (const std::exception&) {
    return true;  // A read that can be ended matters more than one that survives every signal.
  }
}

// For requests about names. An Error here is normal, such as ENOENT, so it is not logged.
template <class Handler>
void answer(fuse_req_t request, Handler handler) noexcept {
  try {
    const Cancellation if_killed([request] { return should_end(request); });
    handler();
  } catch (const Error& error) {
    fuse_reply_err(request, error.code());
  } catch (const std::exception& error) {
    log_error_once(message_of(error));
    fuse_reply_err(request, code_of(error));
  }
}

// For reads. The source's own errno would mislead the reader, so the cause goes to the log.
template <class Handler>
void answer_read(fuse_req_t request, Handler handler) noexcept {
  try {
    const Cancellation if_killed([request] { return should_end(request); });
    handler();
  } catch (const std::exception& error) {
    const int code = code_of(error);
    if (code != EINTR) log_error_once(message_of(error));
    fuse_reply_err(request, code == EINTR || code == ENOMEM ? code : EIO);
  }
}

inline void reply_bytes(fuse_req_t request, const void* bytes, size_t size) {
  fuse_reply_buf(request, static_cast<const char*>(bytes), size);
}

}  // namespace stfs
