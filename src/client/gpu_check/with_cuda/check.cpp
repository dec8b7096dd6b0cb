#include "client/gpu_check/command.h"

#include <fcntl.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "base/child_process.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/scope_guard.h"
#include "client/folders.h"
#include "client/gpu_check/with_cuda/trials.h"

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

// A mount that lasts as long as this object, made by the real mount.safetensors.
class OwnMount {
 public:
  // Fails with the helper's own message.
  OwnMount(const std::string& source, const std::string& mountpoint) {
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

  ~OwnMount() { daemon_->end(SIGTERM); }

 private:
  Descriptor output_;
  std::optional<ChildProcess> daemon_;
};

std::string describe_driver() {
  const int version = gpu::driver_version();
  std::string text = fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
  if (std::string release; std::ifstream("/sys/module/nvidia/version") >> release) {
    text += ", release " + release;
  }
  return text;
}

fs::path make_temporary_folder() {
  std::string path = fs::absolute(fs::temp_directory_path()) / "stfs-gpu-check-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) fail_errno("cannot create {}", path);
  return path;
}

}  // namespace

void run_check(const Settings& settings, Findings& findings) {
  const gpu::Device device(settings.device);
  findings.device = device.name();
  findings.uuid = gpu::to_string(device.uuid());
  findings.driver = describe_driver();
  const gpu::PrimaryContext context(device);
  const gpu::ContextScope scope(context.get());

  const fs::path place = make_temporary_folder();
  const ScopeGuard remove_place([&] {
    std::error_code ignored;
    fs::remove_all(place, ignored);
  });
  const fs::path source = place / "sample.safetensors";
  const Sample sample(source, settings.mebibytes * MiB);

  std::optional<OwnMount> mount;
  std::unique_ptr<client::ModelAccess> folder;
  try {
    if (!settings.may_mount) fail(ECANCELED, "--no-mount");
    mount.emplace(source, place / "mount");
    auto mounted = std::make_unique<client::MountedFolder>(place / "mount");
    if (!mounted->gets_ioctls()) fail(ENOTTY, "this sandbox passes no ioctl on to a mount");
    folder = std::move(mounted);
  } catch (const Error& error) {
    findings.why_not_mounted = error.what();
    folder = open_relayed(source);
  }
  const client::SourceFolder unmounted(source, {});
  fs::remove(source);  // Every reader has the file open, and a Ctrl-C should not leave it behind.

  const Bench bench{device, *folder, unmounted, sample};
  findings.trials = run_trials(bench);
  findings.timed_bytes = sample.large.bytes.size();
  findings.timings = run_timings(bench, findings.trials);
}

}  // namespace stfs::gpu_check
