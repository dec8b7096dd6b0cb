#include "io/remote/progress.h"

#include <unistd.h>

#include "base/text.h"
#include "io/remote/http/connections.h"

namespace stfs {
namespace {

constexpr std::chrono::milliseconds tick(250);

}  // namespace

FetchProgress::FetchProgress(int fd)
    : fd_(fd), requests_before_(http::traffic.requests), bytes_before_(http::traffic.bytes) {
  if (isatty(fd) == 1) timer_.arm(2 * tick);
}

FetchProgress::~FetchProgress() {
  timer_.stop();
  if (width_ > 0) dprintf(fd_, "\r%*s\r", width_, "");
}

void FetchProgress::show() try {
  timer_.arm(tick);
  const int seconds = ++ticks_ / 4;
  const uint64_t requests = http::traffic.requests - requests_before_;
  const pid_t foreground = tcgetpgrp(fd_);
  if (requests == 0 || (foreground > 0 && foreground != getpgrp())) return;
  const std::string line =
      fmt::format("fetching headers: {}, {}, {} s", plural(requests, "request"),
                  human_bytes(http::traffic.bytes - bytes_before_), seconds);
  width_ = std::max(width_, static_cast<int>(line.size()));
  dprintf(fd_, "\r%-*s\r", width_, line.c_str());
} catch (const std::exception&) {
  // Loading goes on without the line.
}

}  // namespace stfs
