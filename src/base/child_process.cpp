#include "base/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"

namespace stfs {

ChildProcess::ChildProcess(const std::string& program, std::vector<std::string> arguments,
                           std::span<const Inherited> inherited) {
  const auto check = [&](int error) {
    errno = error;
    if (error != 0) fail_errno("cannot start {}", arguments[0]);
  };

  posix_spawn_file_actions_t actions;
  check(posix_spawn_file_actions_init(&actions));
  const ScopeGuard destroy_actions([&] { posix_spawn_file_actions_destroy(&actions); });
  check(posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0));
  check(posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO));
  int highest = STDERR_FILENO;
  for (const Inherited& descriptor : inherited) {
    check(posix_spawn_file_actions_adddup2(&actions, descriptor.ours, descriptor.as));
    highest = std::max(highest, descriptor.as);
  }
  check(posix_spawn_file_actions_addclosefrom_np(&actions, highest + 1));

  posix_spawnattr_t attributes;
  check(posix_spawnattr_init(&attributes));
  const ScopeGuard destroy_attributes([&] { posix_spawnattr_destroy(&attributes); });
  sigset_t signals;
  sigemptyset(&signals);
  check(posix_spawnattr_setsigmask(&attributes, &signals));
  sigfillset(&signals);
  check(posix_spawnattr_setsigdefault(&attributes, &signals));
  check(posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF));

  // If whoever started us ignored SIGCHLD, the kernel would reap the child and reuse its id.
  std::signal(SIGCHLD, SIG_DFL);

  std::vector<char*> words(arguments.size() + 1);
  std::ranges::transform(arguments, words.begin(), [](std::string& word) { return word.data(); });
  check(posix_spawnp(&pid_, program.c_str(), &actions, &attributes, words.data(), environ));
}

ChildProcess::~ChildProcess() {
  end(SIGKILL);
}

int ChildProcess::wait() {
  if (const pid_t pid = std::exchange(pid_, 0); pid != 0) {
    TEMP_FAILURE_RETRY(waitpid(pid, &status_, 0));
  }
  return status_;
}

int ChildProcess::end(int signal) {
  if (pid_ != 0) kill(pid_, signal);
  return wait();
}

}  // namespace stfs
