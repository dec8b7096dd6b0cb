#include "content/report.h"

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/parallel.h"
#include "content/joined.h"
#include "content/slow.h"

namespace stfs {
namespace {

constexpr size_t lines_ahead = 2048;

// Once it has a line to give, a read waits this long for more: a round trip costs as much as a
// small tensor does.
constexpr std::chrono::milliseconds linger(5);

// The lines just ahead of a reader, and the threads that make them.
class Lookahead {
 public:
  Lookahead(const Offsets& offsets, SlowLine line) : offsets_(offsets), line_(std::move(line)) {}

  ~Lookahead() {
    for (std::jthread& worker : workers_) worker.request_stop();
  }

  size_t read(uint64_t offset, MutableBytes out, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    line_done_.wait(lock, stop, [&] { return !is_being_read_; });
    check_stop(stop);
    const Turn turn(*this);

    auto line = work_from(offsets_.piece_at(offset));
    const auto is_done = [&] { return line->second.state == State::done; };
    if (!line_done_.wait(lock, stop, is_done)) check_stop(stop);
    if (const std::exception_ptr failure = line->second.failure) {
      // Forgotten, so that the next read tries again.
      std::erase_if(lines_, [](const auto& entry) { return entry.second.failure != nullptr; });
      std::rethrow_exception(failure);
    }

    const auto deadline = std::chrono::steady_clock::now() + linger;
    MutableBytes rest = copy_piece(line->second.text, offset - offsets_.start(line->first), out);
    while (!rest.empty() && line->first + 1 < end_) {
      ++line;
      if (!line_done_.wait_until(lock, stop, deadline, is_done) || line->second.failure) break;
      rest = copy_piece(line->second.text, 0, rest);
    }
    return out.size() - rest.size();
  }

 private:
  enum class State { wanted, taken, done };
  struct Line {
    State state = State::wanted;
    std::string text;
    std::exception_ptr failure;
  };
  using Lines = std::map<size_t, Line>;

  // Only one read runs at a time, since each tells the workers where to go on. A Turn is made and
  // destroyed under the lock.
  struct Turn {
    explicit Turn(Lookahead& whose) : owner(whose) { owner.is_being_read_ = true; }
    ~Turn() {
      owner.is_being_read_ = false;
      owner.line_done_.notify_all();
    }
    Lookahead& owner;
  };

  Lines::iterator work_from(size_t first) {
    next_ = first;
    end_ = std::min(first + lines_ahead, offsets_.count());
    std::erase_if(lines_, [&](const auto& entry) {
      return entry.second.state != State::taken && (entry.first < first || entry.first >= end_);
    });
    for (size_t number = first; number < end_; ++number) lines_.try_emplace(lines_.end(), number);
    while (workers_.size() < useful_cores()) {
      workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
    work_added_.notify_all();
    return lines_.find(first);
  }

  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (work_added_.wait(lock, stop, [&] { return next_ < end_; }) && !stop.stop_requested()) {
      const auto line = lines_.find(next_++);
      if (line == lines_.end() || line->second.state != State::wanted) continue;
      line->second.state = State::taken;
      lock.unlock();
      Line made = make(line->first, stop);
      lock.lock();
      line->second = std::move(made);
      line_done_.notify_all();
    }
  }

  Line make(size_t number, const std::stop_token& stop) const {
    try {
      std::string text = line_(number, stop);
      if (text.size() != offsets_.start(number + 1) - offsets_.start(number)) {
        fail(EIO, "line {} of a report is not of the length promised", number);
      }
      return {State::done, std::move(text)};
    } catch (...) {
      return {State::done, {}, std::current_exception()};
    }
  }

  const Offsets& offsets_;
  SlowLine line_;
  std::mutex mutex_;
  std::condition_variable_any work_added_;
  std::condition_variable_any line_done_;
  Lines lines_;
  size_t next_ = 0;  // Workers take the wanted lines from here to `end_`.
  size_t end_ = 0;
  bool is_being_read_ = false;
  std::vector<std::jthread> workers_;
};

class Report final : public SlowContent {
 public:
  Report(const Offsets& offsets, SlowLine line)
      : size_(offsets.total()), lookahead_(offsets, std::move(line)) {}

  uint64_t size() const override { return size_; }

  size_t read_some(uint64_t offset, MutableBytes out, const std::stop_token& stop) const override {
    return lookahead_.read(offset, out, stop);
  }

 private:
  uint64_t size_;
  mutable Lookahead lookahead_;
};

}  // namespace

ContentPtr make_report(const Offsets& offsets, SlowLine line) {
  return std::make_shared<Report>(offsets, std::move(line));
}

}  // namespace stfs
