#include "client/gpu_check/command.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/scope_guard.h"
#include "client/gpu_check/own_mount.h"
#include "client/gpu_check/relay.h"
#include "client/gpu_check/with_cuda/trials.h"
#include "client/mounted_folder.h"

namespace stfs::gpu_check {
namespace {

namespace fs = std::filesystem;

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
    folder = std::make_unique<RelayedFolder>(source);
  }
  const client::SourceFolder unmounted(source, {});
  fs::remove(source);  // Every reader has the file open, and a Ctrl-C should not leave it behind.

  const Bench bench{device, *folder, unmounted, sample};
  findings.trials = run_trials(bench);
  findings.timed_bytes = sample.large().bytes.size();
  findings.timings = run_timings(bench, findings.trials);
}

}  // namespace stfs::gpu_check
