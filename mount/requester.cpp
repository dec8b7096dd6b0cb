#include "mount/requester.h"

#include <fmt/core.h>

#include <charconv>
#include <csignal>
#include <filesystem>
#include <optional>

#include "base/environment.h"

namespace stfs {
namespace {

constexpr uint64_t mask_of(std::initializer_list<int> signals) {
  uint64_t mask = 0;
  for (const int number : signals) mask |= uint64_t{1} << (number - 1);
  return mask;
}

// From a line of /proc/PID/status such as "SigPnd:\t0000000000000100".
std::optional<uint64_t> mask_in(std::string_view status, std::string_view key) {
  const size_t at = status.find(fmt::format("\n{}:\t", key));
  if (at == status.npos) return std::nullopt;
  uint64_t mask = 0;
  std::from_chars(status.data() + at + key.size() + 3, status.end(), mask, 16);
  return mask;
}

}  // namespace

// The mode is fixed at `open`, before any read is seen, so the program's name is the only hint.
// safetensors-fs-speed(7) has the measurements behind this list.
bool reads_in_large_blocks(pid_t thread) {
  const std::string name = read_small_file(fmt::format("/proc/{}/comm", thread));
  if (name != "cp\n") return name == "cat\n" || name == "rsync\n";
  // The Rust coreutils have a cp of the same name, which reads 8 KiB at a time.
  std::error_code hidden;
  const std::string program =
      std::filesystem::read_symlink(fmt::format("/proc/{}/exe", thread), hidden);
  return program.ends_with("bin/cp") && program.find("cargo") == program.npos &&
         program.find("uutils") == program.npos;
}

// When a signal is fatal, the kernel adds SIGKILL for every thread, unless it is to dump core.
bool is_told_to_end(pid_t thread) {
  constexpr uint64_t asks_to_end = mask_of({SIGINT, SIGTERM, SIGHUP, SIGKILL});
  constexpr uint64_t spares_by_default =
      mask_of({SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH});
  const std::string status = read_small_file(fmt::format("/proc/{}/status", thread));
  const auto mask = [&](std::string_view key) { return mask_in(status, key).value_or(0); };
  if (!mask_in(status, "SigCgt")) return true;
  const uint64_t pending = (mask("SigPnd") | mask("ShdPnd")) & ~mask("SigBlk") & ~mask("SigIgn");
  return (pending & (asks_to_end | ~(spares_by_default | mask("SigCgt")))) != 0;
}

}  // namespace stfs
