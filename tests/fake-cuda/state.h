// What the stand-in knows of one process, and the frame around each of its functions.
//
// Queued work runs only when something waits for it, and reads its source then. So a missing wait,
// or a buffer that is reused early, gives wrong bytes every time rather than once in a while.
#pragma once

#include <cuda.h>

#include <array>
#include <deque>
#include <functional>
#include <list>
#include <vector>

#include "base/function_ref.h"
#include "fake-cuda/memory.h"
#include "fake-cuda/rules.h"

// NOLINTBEGIN(readability-identifier-naming): cuda.h names these.

struct CUctx_st {
  int device;
  int retained = 0;
};

struct CUstream_st {
  CUcontext context;
  std::deque<std::function<void()>> queue;
  uint64_t finished = 0;

  uint64_t end() const { return finished + queue.size(); }
  void run_until(uint64_t position);
};

struct CUevent_st {
  CUcontext context;
  CUstream stream = nullptr;  // Where it was last recorded, and at what position.
  uint64_t position = 0;
};

// NOLINTEND(readability-identifier-naming)

namespace fake_cuda {

inline constexpr int device_count = 2;

struct State {
  pid_t initialised_by = 0;
  std::vector<int> visible_devices;
  std::array<CUctx_st, device_count> contexts{{{0}, {1}}};
  std::array<CUstream_st, device_count> default_streams{{{&contexts[0]}, {&contexts[1]}}};
  std::list<CUstream_st> streams;
  std::list<CUevent_st> events;
  std::map<const std::byte*, size_t> pinned;
  Memory memory;
};

State& state();

inline thread_local std::vector<CUcontext> context_stack;

// It is a violation to have none.
CUcontext current_context();

// Runs the body of a driver function, one at a time, unless a fault takes its place.
CUresult call(const char* function, stfs::FunctionRef<void()> body);

// The same, for a function that needs a current context.
CUresult call_in_context(const char* function, stfs::FunctionRef<void()> body);

}  // namespace fake_cuda
