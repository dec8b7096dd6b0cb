#include "fake-cuda/state.h"

#include <mutex>

void CUstream_st::run_until(uint64_t position) {
  while (finished < position) {
    const std::function<void()> work = std::move(queue.front());
    queue.pop_front();
    ++finished;
    work();
  }
}

namespace fake_cuda {
namespace {

std::mutex mutex;

[[gnu::destructor]] void check_at_exit() {
  if (state().initialised_by == getpid() && state().memory.has_imports()) {
    report_violation("exit", "a handle is still open");
  }
}

}  // namespace

State& state() {
  static State& only = *new State;  // Exit handlers still use it.
  return only;
}

CUcontext current_context() {
  require(!context_stack.empty(), "no context is current");
  require(context_stack.back()->retained > 0, "the current context was released");
  return context_stack.back();
}

CUresult call(const char* function, stfs::FunctionRef<void()> body) {
  if (const std::optional<CUresult> result = intercept(function)) return *result;
  const std::lock_guard lock(mutex);
  try {
    if (function != std::string_view("cuInit") &&
        function != std::string_view("cuDriverGetVersion")) {
      require(state().initialised_by != 0, "called before cuInit");
    }
    require(state().initialised_by == 0 || state().initialised_by == getpid(),
            "called after a fork");
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    return refusal.result;
  } catch (const Violation& violation) {
    report_violation(function, violation.rule);
    return CUDA_ERROR_ILLEGAL_STATE;
  }
}

CUresult call_in_context(const char* function, stfs::FunctionRef<void()> body) {
  return call(function, [&] {
    current_context();
    body();
  });
}

}  // namespace fake_cuda
