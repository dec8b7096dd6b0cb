#include "remote/progress.h"

#include <unistd.h>

#include "base/parallel.h"
#include "base/text.h"
#include "remote/http/connections.h"

namespace stfs {
namespace {

using namespace std::chrono_literals;

void show_progress(const std::stop_token& stop, int fd) noexcept {
  const uint64_t requests_before = http::traffic.requests;
  const uint64_t bytes_before = http::traffic.bytes;
  int width = 0;
  for (int ticks = 1; sleep_unless_stopped(250ms, stop); ++ticks) {
    const uint64_t requests = http::traffic.requests - requests_before;
    const pid_t foreground = tcgetpgrp(fd);
    if (ticks < 2 || requests == 0 || (foreground > 0 && foreground != getpgrp())) continue;
    const std::string line =
        fmt::format("fetching headers: {}, {}, {} s", plural(requests, "request"),
                    human_bytes(http::traffic.bytes - bytes_before), ticks / 4);
    width = std::max(width, static_cast<int>(line.size()));
    dprintf(fd, "\r%-*s\r", width, line.c_str());
  }
  if (width > 0) dprintf(fd, "\r%*s\r", width, "");
}

}  // namespace

FetchProgress::FetchProgress(int fd) {
  if (isatty(fd) == 1) thread_ = std::jthread(show_progress, fd);
}

}  // namespace stfs
