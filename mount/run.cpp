#include "mount/run.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <vector>

#include "base/alike_warnings.h"
#include "base/error.h"
#include "base/redaction.h"
#include "base/text.h"
#include "base/unicode.h"
#include "gpu/worker/worker.h"
#include "io/local/local_source.h"
#include "io/remote/progress.h"
#include "mount/command_line.h"
#include "mount/daemon.h"
#include "mount/heap.h"
#include "mount/log.h"
#include "mount/mountpoint.h"
#include "mount/operations/filesystem.h"
#include "mount/serve.h"
#include "tree/generated/generated.h"

namespace stfs {
namespace {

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

}  // namespace

int run_mount_helper(int argc, char** argv) {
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

}  // namespace stfs
