#include "mount/dispatch/workers.h"

#include <gtest/gtest.h>
#include <sys/eventfd.h>

#include <deque>
#include <future>
#include <latch>

#include "runtime/parallel.h"

namespace stfs {
namespace {

using namespace std::chrono_literals;

// Requests are functions, and a semaphore that can be polled counts them.
class FakeQueue final : public RequestQueue {
 public:
  struct Request {
    std::function<void()> work;
    int size = 1;
  };

  void push(Request request) {
    const std::lock_guard lock(mutex_);
    requests_.push_back(std::move(request));
    eventfd_write(count_.get(), 1);
  }

  int descriptor() const override { return count_.get(); }
  std::unique_ptr<Receiver> make_receiver() override { return std::make_unique<Taker>(*this); }

  std::atomic<size_t> receivers = 0;

 private:
  struct Taker final : Receiver {
    explicit Taker(FakeQueue& from) : queue(from) { ++queue.receivers; }
    ~Taker() override { --queue.receivers; }

    int receive() noexcept override {
      const std::lock_guard lock(queue.mutex_);
      if (eventfd_t one = 0; eventfd_read(queue.descriptor(), &one) != 0) return -errno;
      request = std::move(queue.requests_.front());
      queue.requests_.pop_front();
      return request.size;
    }
    void process() noexcept override { request.work(); }

    FakeQueue& queue;
    Request request;
  };

  Descriptor count_{eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC)};
  std::mutex mutex_;
  std::deque<Request> requests_;
};

// The limit is only there to turn a hang into a failure.
bool eventually(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!holds() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
  return holds();
}

class WorkerPool : public testing::Test {
 protected:
  FakeQueue queue;
  std::atomic<size_t> done = 0;
  std::atomic<int> ended_with = -1;
  std::latch gate{1};
  Workers workers{queue, [this](int error) { ended_with = error; }};
};

TEST_F(WorkerPool, ServesEveryRequestOnce) {
  for (int i = 0; i < 5000; ++i) queue.push({[&] { ++done; }});
  EXPECT_TRUE(eventually([&] { return done >= 5000; }));
  workers.stop();
  EXPECT_EQ(done, 5000);
}

TEST_F(WorkerPool, GrowsPastStuckRequestsAndShrinksAfterwards) {
  constexpr size_t stuck = 50;
  for (size_t i = 0; i < stuck; ++i) queue.push({[&] { gate.wait(); }});
  queue.push({[&] { ++done; }});
  EXPECT_TRUE(eventually([&] { return done == 1; }));
  EXPECT_GE(queue.receivers, stuck);
  gate.count_down();
  EXPECT_TRUE(eventually([&] { return queue.receivers <= std::max<size_t>(useful_cores(), 2); }));
}

TEST_F(WorkerPool, StoppingWaitsForTheRequestInHand) {
  queue.push({[&] {
    ++done;
    gate.wait();
    ++done;
  }});
  EXPECT_TRUE(eventually([&] { return done == 1; }));
  auto done_at_stop = std::async(std::launch::async, [&] {
    workers.stop();
    return done.load();
  });
  EXPECT_EQ(done_at_stop.wait_for(20ms), std::future_status::timeout);
  gate.count_down();
  EXPECT_EQ(done_at_stop.get(), 2);
}

TEST_F(WorkerPool, GoesOnAfterAPassingError) {
  for (const int error : {EINTR, ENOMEM}) queue.push({.size = -error});
  queue.push({[&] { ++done; }});
  EXPECT_TRUE(eventually([&] { return done == 1; }));
  EXPECT_EQ(ended_with, -1);
}

TEST_F(WorkerPool, EndsWithNoErrorAfterAnUnmount) {
  queue.push({.size = 0});
  EXPECT_TRUE(eventually([&] { return ended_with == 0; }));
}

TEST_F(WorkerPool, EndsWithTheErrorOfAFailedQueue) {
  queue.push({.size = -EIO});
  EXPECT_TRUE(eventually([&] { return ended_with == EIO; }));
}

}  // namespace
}  // namespace stfs
