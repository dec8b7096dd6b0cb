#include "runtime/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <latch>
#include <numeric>
#include <thread>

#include "runtime/cancellation.h"
#include "runtime/timer.h"

namespace stfs {
namespace {

using namespace std::chrono_literals;

TEST(Jobs, RunSideBySideAndAllFinish) {
  std::latch all_running(3);
  std::atomic<int> finished = 0;
  Jobs jobs(ThreadPool::blocking, 3);
  for (int i = 0; i < 3; ++i) jobs.submit([&] { all_running.arrive_and_wait(); });
  for (int i = 0; i < 50; ++i) jobs.submit([&] { ++finished; });
  jobs.finish();
  EXPECT_EQ(finished, 50);
}

TEST(Jobs, KeepToTheirLimitAndTheirOrder) {
  std::vector<int> order;
  Jobs jobs(ThreadPool::blocking, 1);
  for (int i = 0; i < 200; ++i) jobs.submit([&, i] { order.push_back(i); });
  jobs.finish();
  std::vector<int> expected(200);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(order, expected);
}

TEST(Jobs, CancellingEndsThoseThatRunAndDropsTheOthers) {
  std::latch started(1);
  std::atomic<int> finished = 0;
  Jobs jobs(ThreadPool::blocking, 1);
  jobs.submit([&] {
    started.count_down();
    while (!Cancellation::is_requested()) std::this_thread::yield();
    ++finished;
  });
  jobs.submit([&] { finished += 10; });
  started.wait();
  jobs.cancel();
  jobs.submit([&] { finished += 100; });
  jobs.finish();
  EXPECT_EQ(finished, 1);
}

TEST(Jobs, RunInTheChildOfAFork) {
  const auto runs_a_job = [] {
    bool has_run = false;
    Jobs jobs(ThreadPool::blocking, 1);
    jobs.submit([&] { has_run = true; });
    jobs.finish();
    return has_run;
  };
  ASSERT_TRUE(runs_a_job());
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(runs_a_job() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Timer, AnEarlierOneOvertakesAndMayArmItselfAgain) {
  std::atomic<int> late_ticks = 0;
  Timer late([&] { ++late_ticks; });
  late.arm(1h);
  late.arm(1ms);
  std::latch thrice(3);
  Timer soon([&] {
    thrice.count_down();
    if (!thrice.try_wait()) soon.arm(1ms);
  });
  soon.arm(5ms);
  thrice.wait();
  EXPECT_EQ(late_ticks, 0);
}

TEST(Timer, StoppingWaitsForTheAction) {
  std::latch started(1);
  bool has_finished = false;
  Timer timer([&] {
    started.count_down();
    std::this_thread::sleep_for(20ms);
    has_finished = true;
    timer.arm(0ms);
  });
  timer.arm(0ms);
  started.wait();
  timer.stop();
  EXPECT_TRUE(has_finished);
}

}  // namespace
}  // namespace stfs
