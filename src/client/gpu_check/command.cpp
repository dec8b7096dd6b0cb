#include "client/gpu_check/command.h"

#include <cstdio>

#include "base/error.h"
#include "base/unicode.h"
#include "client/gpu_check/relay.h"
#include "gpu/worker/worker.h"

namespace stfs::gpu_check {

int run(const Arguments& arguments) {
  if (arguments.is_worker) return gpu::run_worker();
  Findings findings;
  try {
    if (!arguments.relayed_source.empty()) return run_relay(arguments.relayed_source);
    run_check(arguments.settings, findings);
  } catch (const std::exception& error) {
    findings.obstacle = message_of(error);
    std::fprintf(stderr, "safetensors-fs: cannot check the GPU: %s\n",
                 printable(findings.obstacle).c_str());
  }
  std::fputs((arguments.json ? findings.to_json() : findings.to_text()).c_str(), stdout);
  return findings.status();
}

}  // namespace stfs::gpu_check
