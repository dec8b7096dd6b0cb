// mount.safetensors: the mount(8) helper.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <vector>

#include "base/alike_warnings.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/redaction.h"
#include "base/text.h"
#include "base/unicode.h"
#include "gpu/worker/worker.h"
#include "io/local/local_source.h"
#include "io/local/names_in.h"
#include "io/remote/progress.h"
#include "mount/command_line.h"
#include "mount/heap.h"
#include "mount/log.h"
#include "mount/mountpoint.h"
#include "mount/operations/filesystem.h"
#include "mount/serve.h"
#include "tree/generated/generated.h"

namespace stfs {
namespace {

std::vector<int> open_descriptors() {
  std::vector<int> descriptors;
  std::error_code no_proc;
  for (const std::string& name : names_in("/proc/self/fd", no_proc)) {
    descriptors.push_back(std::stoi(name));
  }
  // The listing's own descriptor is closed by now, and close-on-exec ones were not inherited.
  std::erase_if(descriptors, [](int fd) { return fd <= STDERR_FILENO || fcntl(fd, F_GETFD) != 0; });
  return descriptors;
}

int wait_for_daemon(pid_t child, int ready) {
  char byte = 0;
  if (TEMP_FAILURE_RETRY(read(ready, &byte, 1)) == 1) return EXIT_SUCCESS;
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && WIFSIGNALED(status)) {
    log_error(std::string("the daemon died while mounting: ") + strsignal(WTERMSIG(status)));
  }
  return status_mount_failure;
}

// Going into the background. The fork comes before any thread; the parent stays until the child
// says that the mount answers, or exits, and then gives the command's status.
class Daemon {
 public:
  // Returns only in the child.
  Daemon() : inherited_(open_descriptors()) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
    const Descriptor parents_end(ends[0]);
    ready_.reset(ends[1]);
    const pid_t child = fork();
    if (child < 0) fail_errno("cannot start the daemon");
    if (child == 0) return;
    ready_.reset();
    _exit(wait_for_daemon(child, parents_end.get()));
  }

  // Leaves the terminal, drops what the caller had open (except `keep`), and releases the parent.
  void detach(std::optional<int> keep) {
    const Descriptor null(open("/dev/null", O_RDWR | O_CLOEXEC));
    if (!null || chdir("/") != 0) fail_errno("cannot go into the background");
    setsid();
    log_to_syslog();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) dup2(null.get(), fd);
    for (const int fd : inherited_) {
      if (fd != keep) close(fd);
    }
    // If the command was killed meanwhile, nobody was told of a mount, so there must be none.
    if (write(ready_.get(), "", 1) != 1) fail_errno("the command ended before the mount was ready");
    ready_.reset();
  }

 private:
  std::vector<int> inherited_;
  Descriptor ready_;
};

// Otherwise a source could be given descriptor 1 or 2, and be taken for a standard stream.
void open_standard_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
      fail_errno("cannot open /dev/null");
  }
}

using Action = CommandLine::Action;

// Nothing is printed until all of it is ready, so that no failure follows a claim of success.
void print_lines(std::initializer_list<std::string_view> lines) {
  std::string text;
  for (const std::string_view line : lines) {
    if (!line.empty()) text += printable(without_secrets(line)) + '\n';
  }
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

void announce(const Tree& tree, const CommandLine& command, const Mountpoint& mountpoint) {
  if (!command.verbose && isatty(STDOUT_FILENO) == 0) return;
  if (command.action == Action::fake) {
    return print_lines(
        {fmt::format(
             "{} would mount: {}.",
             command.source.find("://") != std::string::npos ? tree.catalog().path : command.source,
             tree.totals().summary()),
         tree.model().dequantise_hint(),
         "-f means fake, so nothing was mounted. To stay attached, use --foreground."});
  }
  const auto slice = mountpoint.descriptor() ? std::nullopt : example_slice(tree.model());
  print_lines({fmt::format("Mounted {} on {}.", tree.totals().summary(), mountpoint.path()),
               tree.model().dequantise_hint(),
               slice ? "Try: cat " + shell_word(mountpoint.path() + "/" + *slice) : ""});
}

// Without FUSE a model can still be checked, so the lack of FUSE is only a warning.
void dry_run(Mountpoint& mountpoint) {
  mountpoint.create();
  mountpoint.remove();
  try {
    if (!mountpoint.descriptor()) require_fuse_device();
  } catch (const Error& error) {
    log_warning(error.what());
  }
}

Tree load(const CommandLine& command) {
  const FetchProgress progress(STDERR_FILENO);
  return {command.source, command.options.tree};
}

void log_findings(const Catalog& catalog) {
  std::vector<std::string> warnings;
  for (const Finding& finding : catalog.findings) warnings.push_back(finding.as_warning());
  if (isatty(STDERR_FILENO) == 1) warnings = fold_alike(warnings);
  for (const std::string& warning : warnings) log_warning(warning);
}

// Every user can list the daemon's arguments, and an address may hold a password or a signature.
void hide_addresses(std::span<char*> arguments) {
  for (char* const argument : arguments) {
    const std::string text = lower_case(argument);
    const size_t start = std::min(text.find("http://"), text.find("https://"));
    if (text.find_first_of("?@", start) != text.npos)
      std::fill(argument + start, argument + text.size(), '*');
  }
}

void mount(const CommandLine& command) {
  open_standard_streams();
  raise_descriptor_limit();
  keep_freed_memory();
  std::optional<Daemon> daemon;
  if (command.action == Action::mount && !command.foreground) daemon.emplace();

  Mountpoint mountpoint(command.mountpoint);
  const Tree tree = load(command);
  mountpoint.refuse_if_it_hides(tree.catalog());
  log_findings(tree.catalog());
  if (command.action == Action::fake) {
    dry_run(mountpoint);
    return announce(tree, command, mountpoint);
  }

  if (!mountpoint.descriptor()) require_fuse_device();
  serve(tree, command.options, mountpoint, [&] {
    announce(tree, command, mountpoint);
    if (daemon) daemon->detach(mountpoint.descriptor());
  });
}

int run(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == gpu_worker_flag) return gpu::run_worker();
  std::optional<CommandLine> command;
  try {
    command = parse_command_line(std::vector<std::string>(argv + std::min(argc, 1), argv + argc));
    hide_addresses({argv, static_cast<size_t>(argc)});
    if (command->action == Action::help) {
      std::fputs(usage_text().c_str(), stdout);
    } else if (command->action == Action::version) {
      print_lines({"mount.safetensors " STFS_VERSION});
    } else {
      mount(*command);
    }
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    log_error(message_of(error));
    if (command || code_of(error) != EINVAL) return status_mount_failure;
    std::fputs("Usage: mount.safetensors SOURCE MOUNTPOINT [-o OPTION,...]; see --help\n", stderr);
    return status_usage;
  }
}

}  // namespace
}  // namespace stfs

int main(int argc, char** argv) {
  return stfs::run(argc, argv);
}
