#include "io/touch_mapping.h"

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <mutex>

#include "base/error.h"
#include "io/source.h"

namespace stfs {
namespace {

struct Guard;
thread_local Guard* innermost = nullptr;
struct sigaction previous_action;

struct Guard {
  explicit Guard(const Storage& storage) : begin(storage.mapping()), end(begin + storage.size()) {
    innermost = this;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  ~Guard() { innermost = outer; }

  const std::byte* const begin;
  const std::byte* const end;
  Guard* const outer = innermost;
  sigjmp_buf escape;
};

void on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
  const auto* address = static_cast<const std::byte*>(info->si_addr);
  if (innermost != nullptr && address >= innermost->begin && address < innermost->end) {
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
    storage.source().verify();
    fail(EIO, "cannot read {}: the disk reported an error", storage.source().path());
  }
  touch();
}

}  // namespace stfs
