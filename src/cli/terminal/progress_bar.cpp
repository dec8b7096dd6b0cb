#include "cli/terminal/progress_bar.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/text.h"
#include "cli/terminal/output.h"

namespace stfs {
namespace {

constexpr std::chrono::milliseconds redraw_interval(200);

std::string clock_time(double seconds) {
  constexpr double longest = 1000 * 3600 - 1;
  const auto whole = static_cast<unsigned>(std::ceil(std::min(seconds, longest)));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

bool is_in_background(int fd) {
  const pid_t foreground = tcgetpgrp(fd);
  return foreground > 0 && foreground != getpgrp();
}

}  // namespace

std::string progress_line(uint64_t done, uint64_t total, double seconds, size_t width) {
  const double share = done < total ? static_cast<double>(done) / static_cast<double>(total) : 1;
  const auto rate = static_cast<uint64_t>(static_cast<double>(done) / seconds);
  const std::string percent = fmt::format("{:3}%", static_cast<int>(share * 100));
  const std::string pace =
      fmt::format("{}/s  {} left", human_bytes(rate),
                  done > 0 ? clock_time(seconds * (1 - share) / share) : "-:--");

  constexpr size_t bar_width = 20;
  const std::string bar(static_cast<size_t>(share * bar_width), '=');
  const std::string line = fmt::format("[{:{}}] {}  {} of {}  {}", bar, bar_width, percent,
                                       human_bytes(done), human_bytes(total), pace);
  return line.size() <= width ? line : fmt::format("{}  {}", percent, pace).substr(0, width);
}

ProgressBar::ProgressBar(int fd, uint64_t total_bytes)
    : fd_(fd), is_terminal_(isatty(fd) == 1), total_(total_bytes) {}

ProgressBar::~ProgressBar() {
  if (shown_width_ > 0) show("");
}

void ProgressBar::expect(uint64_t bytes) {
  total_ = done_ + bytes;
}

void ProgressBar::advance(uint64_t bytes) {
  if (!is_terminal_) return;
  done_ += bytes;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  const Clock::time_point now = Clock::now();
  if (!lock || now - last_drawn_ < redraw_interval) return;
  last_drawn_ = now;
  if (is_in_background(fd_)) return;
  // Some terminals wrap as soon as the last column is written.
  const size_t width = Terminal::at(fd_).columns.value_or(1) - 1;
  shown_width_ = std::min(shown_width_, width);
  show(progress_line(done_, total_, std::chrono::duration<double>(now - start_).count(), width));
}

// Spaces erase the previous line, so no escape codes are needed. A bar that cannot be drawn
// is no error.
void ProgressBar::show(const std::string& line) {
  const std::string text = fmt::format("\r{:{}}\r", line, std::max(shown_width_, size_t{1}));
  std::ignore = write(fd_, text.data(), text.size());
  shown_width_ = line.size();
}

}  // namespace stfs
