// The process's threads, and the jobs that they run.
//
// There are a few pools, which last as long as the process. Their threads start on demand, and end
// after a second without work, taking their buffers with them. Nobody submits to a pool directly:
// each user owns a `Jobs`, which bounds how many of its jobs run at once, and whose destructor
// ends those jobs. So a job may refer to its owner, and an open file or a source costs no thread
// of its own.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <list>
#include <optional>
#include <string>

#include "base/scope_guard.h"

namespace stfs {

// How much processor time a container gives this process.
// In cores, rounded up: the tightest limit of the process's cgroups, version 1 or 2, and of those
// above them. Nothing if there is none. `root` is put before /proc and /sys, for tests.
std::optional<size_t> cpu_quota(const std::string& root = "");

// The cores that this process may run on and has the quota for, up to the point where memory
// bandwidth, not cores, limits our work.
size_t useful_cores();

enum class ThreadPool : uint8_t {
  // A thread for each core but one, since whoever waits for such work helps with it. Its threads
  // may all be stuck on a stalled source, so nobody may wait for a job here that has not started.
  compute,
  blocking,    // For jobs that mostly wait: for a server, a disk or a GPU.
  background,  // The same at a low priority, which an ordinary user's thread can never raise again.
};

class Jobs : Immovable {
 public:
  Jobs(ThreadPool pool, size_t most_at_once) : pool_(pool), most_at_once_(most_at_once) {}
  ~Jobs() { cancel(); }

  // Jobs start in order. If this throws, the job will never run. The job itself must not throw.
  void submit(std::function<void()> job);

  // Both return once no job is running.
  void finish();  // Lets every job run.
  void cancel();  // Drops those that wait, and cancels the others. Later jobs are dropped too.

 private:
  class Threads;
  struct Job {
    Jobs* owner;
    std::function<void()> run;
  };

  const ThreadPool pool_;
  const size_t most_at_once_;
  std::atomic<bool> is_cancelled_ = false;
  // The pool's mutex guards the rest.
  size_t admitted_ = 0;     // The jobs that run, or are in the pool's queue.
  std::list<Job> backlog_;  // The jobs that wait for an admitted job to end.
  std::condition_variable drained_;
};

}  // namespace stfs
