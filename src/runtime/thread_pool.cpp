#include "runtime/thread_pool.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/checked.h"
#include "base/environment.h"
#include "base/text.h"
#include "runtime/cancellation.h"
#include "runtime/process_wide.h"

namespace stfs {
namespace {

// `text` is "QUOTA PERIOD", where a quota of "max" or -1 is no limit.
std::optional<size_t> cores_in(const std::string& text) {
  char* rest = nullptr;
  const long quota = std::strtol(text.c_str(), &rest, 10);
  const long period = std::strtol(rest, nullptr, 10);
  return quota > 0 && period > 0 ? std::optional(divide_up(quota, period)) : std::nullopt;
}

}  // namespace

// A container may see its own group at the top of /sys/fs/cgroup, which the walk up also reaches.
std::optional<size_t> cpu_quota(const std::string& root) {
  std::optional<size_t> tightest;
  const std::string groups = read_small_file(root + "/proc/self/cgroup");
  for (const std::string_view line : split(groups, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');  // ID:CONTROLLERS:PATH
    if (fields.size() < 3) continue;
    const bool is_version_2 = fields[1].empty();
    if (!is_version_2 && std::ranges::count(split(fields[1], ','), "cpu") == 0) continue;

    std::string folder = root + (is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (const std::string_view part : split(line.substr(fields[2].data() - line.data()), '/')) {
      folder.append(part).append("/");
      const std::optional<size_t> cores =
          cores_in(is_version_2 ? read_small_file(folder + "cpu.max")
                                : read_small_file(folder + "cpu.cfs_quota_us") +
                                      read_small_file(folder + "cpu.cfs_period_us"));
      if (cores) tightest = std::min(*cores, tightest.value_or(*cores));
    }
  }
  return tightest;
}

size_t useful_cores() {
  static const size_t cores = [] {
    cpu_set_t allowed;
    const size_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                             ? CPU_COUNT(&allowed)
                             : std::thread::hardware_concurrency();
    return std::clamp<size_t>(std::min(count, cpu_quota().value_or(count)), 1, 8);
  }();
  return cores;
}

class Jobs::Threads {
 public:
  static Threads& of(ThreadPool pool) {
    return process_wide<std::array<Threads, 3>>()[static_cast<size_t>(pool)];
  }

  void submit(Jobs& owner, std::function<void()> run) {
    const size_t most_threads =
        owner.pool_ == ThreadPool::compute ? std::max<size_t>(useful_cores() - 1, 1) : 1024;
    std::list<Job> job{{&owner, std::move(run)}};
    const std::lock_guard lock(mutex_);
    if (owner.is_cancelled_) return;
    if (owner.admitted_ == owner.most_at_once_)
      return owner.backlog_.splice(owner.backlog_.end(), job);
    if (queue_.size() >= idle_ && count_ < most_threads) start_thread(owner.pool_);
    ++owner.admitted_;
    queue_.splice(queue_.end(), job);
    has_work_.notify_one();
  }

  void drop_waiting_jobs(Jobs& owner) {
    std::list<Job> dropped;
    const std::lock_guard lock(mutex_);
    dropped.swap(owner.backlog_);
    for (auto next = queue_.begin(); next != queue_.end() && owner.admitted_ > 0;) {
      if (const auto job = next++; job->owner == &owner) {
        dropped.splice(dropped.end(), queue_, job);
        --owner.admitted_;
      }
    }
  }

  void wait_for(Jobs& owner) {
    std::unique_lock lock(mutex_);
    owner.drained_.wait(lock, [&] { return owner.admitted_ == 0; });
  }

 private:
  // The signals that end a program are for its own threads. A new thread inherits the mask.
  void start_thread(ThreadPool pool) {
    sigset_t signals;
    sigset_t before;
    sigemptyset(&signals);
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) sigaddset(&signals, number);
    pthread_sigmask(SIG_BLOCK, &signals, &before);
    const ScopeGuard restore([&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
    std::thread(&Threads::work, this, pool).detach();
    ++count_;
    ++idle_;
  }

  void work(ThreadPool pool) {
    // On Linux a priority is a thread's own, and is inherited from the thread that started it.
    const int niceness = pool == ThreadPool::background ? 10 : 0;
    setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, getpid()) + niceness);

    std::unique_lock lock(mutex_);
    while (has_work_.wait_for(lock, std::chrono::seconds(1), [&] { return !queue_.empty(); })) {
      Jobs& owner = *queue_.front().owner;
      std::function<void()> run = std::move(queue_.front().run);
      queue_.pop_front();
      --idle_;
      lock.unlock();
      {
        const Cancellation cancellation([&owner] { return owner.is_cancelled_.load(); });
        std::exchange(run, nullptr)();
      }
      lock.lock();
      ++idle_;
      if (!owner.backlog_.empty()) {
        queue_.splice(queue_.end(), owner.backlog_, owner.backlog_.begin());
      } else if (--owner.admitted_ == 0) {
        owner.drained_.notify_all();
      }
    }
    --idle_;
    --count_;
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::list<Job> queue_;
  size_t count_ = 0;
  size_t idle_ = 0;
};

void Jobs::submit(std::function<void()> job) {
  Threads::of(pool_).submit(*this, std::move(job));
}

void Jobs::finish() {
  Threads::of(pool_).wait_for(*this);
}

void Jobs::cancel() {
  is_cancelled_ = true;
  Threads::of(pool_).drop_waiting_jobs(*this);
  finish();
}

}  // namespace stfs
