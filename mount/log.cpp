#include "mount/log.h"

#include <fuse_log.h>
#include <syslog.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <mutex>

#include "base/hash_index.h"
#include "base/redaction.h"
#include "base/text.h"
#include "base/unicode.h"

namespace stfs {
namespace {

constexpr const char* program = "mount.safetensors";
std::atomic<bool> uses_syslog = false;

void write_line(int priority, const char* text) {
  const char* label = priority == LOG_WARNING ? "warning: " : "";
  if (uses_syslog) {
    syslog(priority, "%s%s", label, text);
  } else {
    std::fprintf(stderr, "%s: %s%s\n", program, label, text);
  }
}

// Messages of libfuse and of the standard library have not been redacted as an Error is.
void log(int priority, std::string_view message) noexcept {
  try {
    write_line(priority, printable(without_secrets(message)).c_str());
  } catch (const std::bad_alloc&) {
    write_line(priority, "out of memory");
  }
}

}  // namespace

void log_to_syslog() {
  openlog(program, LOG_PID, LOG_DAEMON);
  uses_syslog = true;
}

void adopt_libfuse_log() {
  fuse_set_log_func([](fuse_log_level level, const char* format, va_list arguments) {
    if (level == FUSE_LOG_DEBUG) {
      std::vfprintf(stderr, format, arguments);
      return;
    }
    std::array<char, 1024> line{};
    std::vsnprintf(line.data(), line.size(), format, arguments);
    log_error_once(trim(line.data()));
  });
}

void log_error(std::string_view message) noexcept {
  log(LOG_ERR, message);
}

void log_warning(std::string_view message) noexcept {
  log(LOG_WARNING, message);
}

void log_error_once(std::string_view message) noexcept {
  static std::mutex mutex;
  static std::array<uint64_t, 1024> recent;
  static size_t count = 0;
  const uint64_t hash = random_hash(message);
  {
    const std::lock_guard lock(mutex);
    if (std::find(recent.begin(), recent.end(), hash) != recent.end()) return;
    recent[count++ % recent.size()] = hash;
  }
  log_error(message);
}

}  // namespace stfs
