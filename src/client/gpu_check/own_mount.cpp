#include "client/gpu_check/own_mount.h"

#include <fcntl.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "base/error.h"

namespace stfs::gpu_check {
namespace {

namespace fs = std::filesystem;

// The mount.safetensors that was built or installed with this program, if there is one.
std::string find_helper() {
  constexpr const char* name = "mount.safetensors";
  std::error_code ignored;
  const fs::path own_folder = fs::read_symlink(own_program, ignored).parent_path();
  for (const fs::path& folder : {own_folder, own_folder / "../sbin", fs::path("/sbin")}) {
    if (access((folder / name).c_str(), X_OK) == 0) return folder / name;
  }
  return name;
}

std::string read_line(const Descriptor& input) {
  std::string line;
  for (char c = 0; TEMP_FAILURE_RETRY(read(input.get(), &c, 1)) == 1 && c != '\n';) line += c;
  return line;
}

}  // namespace

OwnMount::OwnMount(const std::string& source, const std::string& mountpoint) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
  output_.reset(ends[0]);
  {
    const Descriptor input(ends[1]);
    const std::array<ChildProcess::Inherited, 2> streams{
        {{input.get(), STDOUT_FILENO}, {input.get(), STDERR_FILENO}}};
    daemon_.emplace(
        find_helper(),
        std::vector<std::string>{"mount.safetensors", source, mountpoint, "--foreground", "-v"},
        streams);
  }
  if (const std::string line = read_line(output_); !line.starts_with("Mounted")) {
    daemon_->end(SIGTERM);
    fail(ENODEV, "{}", line.empty() ? "mount.safetensors ended without a word" : line);
  }
}

OwnMount::~OwnMount() {
  daemon_->end(SIGTERM);
}

}  // namespace stfs::gpu_check
