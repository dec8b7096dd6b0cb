#include "io/touch_mapping.h"

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <mutex>

#include "base/error.h"

namespace stfs {
namespace {

struct Guard;
thread_local Guard* innermost = nullptr;
struct sigaction previous_action;

struct Guard {
  explicit Guard(const Storage& guarded)
      : storage(guarded), begin(guarded.mapping()), end(begin + guarded.size()) {
    innermost = this;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  ~Guard() { innermost = outer; }

  const Storage& storage;
  const std::byte* const begin;
  const std::byte* const end;
  Guard* const outer = innermost;
  const Storage* volatile faulted = nullptr;
  sigjmp_buf escape;
};

// Whichever guard covers the address, the jump is to the innermost, so that it skips no destructor.
void on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
  const auto* address = static_cast<const std::byte*>(info->si_addr);
  for (const Guard* guard = innermost; guard != nullptr; guard = guard->outer) {
    if (address < guard->begin || address >= guard->end) continue;
    innermost->faulted = &guard->storage;
    siglongjmp(innermost->escape, 1);
  }
  sigaction(signal, &previous_action, nullptr);
  raise(signal);
}

void install_handler() {
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  // With SA_NODEFER the mask never changes, so entering a guard needs no system call to save it.
  action.sa_flags = SA_SIGINFO | SA_NODEFER;
  sigaction(SIGBUS, &action, &previous_action);
}

// ThreadSanitizer ignores SA_NODEFER, and a second fault would then kill the process.
void unblock_bus_errors() {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
}

}  // namespace

void touch_mapping(const Storage& storage, FunctionRef<void()> touch) {
  static std::once_flag installed;
  std::call_once(installed, install_handler);

  Guard guard(storage);
  if (sigsetjmp(guard.escape, 0) != 0) {
    unblock_bus_errors();
    const Source& source = guard.faulted->source();
    source.verify();
    fail(EIO, "cannot read {}: the disk reported an error", source.path());
  }
  touch();
}

}  // namespace stfs
