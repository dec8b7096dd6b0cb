#include "cli/gpu_check/command.h"

#include <CLI/CLI.hpp>
#include <cstdio>

#include "base/error.h"
#include "base/unicode.h"
#include "cli/gpu_check/check.h"
#include "cli/gpu_check/relay.h"
#include "gpu/worker/worker.h"

namespace stfs {
namespace {

struct Arguments {
  gpu_check::Settings settings;
  bool json = false;
  // The parts that this program plays for itself when there is no mount.
  bool is_worker = false;
  std::string relayed_source;
};

int run(const Arguments& arguments) {
  if (arguments.is_worker) return gpu::run_worker();
  gpu_check::Findings findings;
  try {
    if (!arguments.relayed_source.empty()) return gpu_check::run_relay(arguments.relayed_source);
    gpu_check::run_check(arguments.settings, findings);
  } catch (const std::exception& error) {
    findings.obstacle = message_of(error);
    std::fprintf(stderr, "safetensors-fs: cannot check the GPU: %s\n",
                 printable(findings.obstacle).c_str());
  }
  std::fputs((arguments.json ? findings.to_json() : findings.to_text()).c_str(), stdout);
  return findings.status();
}

}  // namespace

void add_gpu_check(CLI::App& program, int& status) {
  const auto arguments = std::make_shared<Arguments>();
  gpu_check::Settings& settings = arguments->settings;
  CLI::App& command =
      *program.add_subcommand("gpu-check", "Test and time the GPU path on this machine");
  command.add_flag("--json", arguments->json, "Print JSON");
  command.add_option("--device", settings.device, "The GPU's ordinal")->capture_default_str();
  command.add_option("--size", settings.mebibytes, "MiB to time; it needs as much in $TMPDIR")
      ->check(CLI::Range(1, 1 << 16))
      ->capture_default_str();
  command.add_flag("!--no-mount", settings.may_mount, "Do without FUSE, even if it is available");
  command.add_flag(gpu_check::worker_flag, arguments->is_worker)->group("");
  command.add_option(gpu_check::relay_flag, arguments->relayed_source)->group("");
  command.callback([arguments, &status] { status = run(*arguments); });
}

}  // namespace stfs
