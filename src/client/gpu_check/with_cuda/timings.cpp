#include "client/gpu_check/with_cuda/trials.h"

#include <algorithm>
#include <chrono>
#include <functional>

#include "base/checked.h"
#include "client/cuda/copy.h"
#include "gpu/pump.h"

namespace stfs::gpu_check {
namespace {

using gpu::driver;

constexpr size_t rounds = 5;

struct Contestant {
  const char* name;
  std::function<void()> copy;
  std::vector<double> seconds;
};

// A copy from pageable memory returns while its last part is still on the bus, hence the wait.
double seconds_of(const std::function<void()>& copy) {
  const auto start = std::chrono::steady_clock::now();
  copy();
  driver().context_wait();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

std::vector<Timing> run_timings(const Bench& bench, std::span<const Trial> trials) {
  const Expected& large = bench.sample.large;
  const uint64_t size = large.bytes.size();
  const gpu::DeviceMemory memory(size);
  const gpu::Ring host(divide_up(size, gpu::Ring::slot_size));
  const gpu::Pinned pinned(host.bytes());

  const auto plainly_from = [&](Bytes from) {
    return [&, from] { driver().copy_to_device(memory.address(), from.data(), size); };
  };
  const auto by_route = [&](const client::ModelAccess& folder, stfs_route route) {
    return [&, route] {
      const stfs_target target{large.path.c_str(), memory.address(), size};
      client::copy(folder, {&target, 1}, route);
    };
  };
  std::vector<Contestant> contestants{
      {pinned ? "plain pinned copy" : "plain copy; pinning is refused",
       plainly_from(host.bytes())}};
  const auto enter = [&](std::string_view trial, Contestant contestant) {
    if (std::ranges::find(trials, trial, &Trial::name)->verdict == Trial::Verdict::right)
      contestants.push_back(std::move(contestant));
  };
  enter(ioctl_trial, {"ioctl", [&] { bench.copy_range(0, size, memory.address(), 0); }});
  enter(staged_trial, {staged_trial, by_route(bench.folder, STFS_ROUTE_STAGED)});
  enter(local_trial, {local_trial, by_route(bench.folder, STFS_ROUTE_LOCAL)});
  enter(unmounted_trial, {unmounted_trial, by_route(bench.unmounted, STFS_ROUTE_AUTO)});
  contestants.push_back({"pageable copy from the mapping", plainly_from(large.bytes)});

  for (size_t round = 0; round < rounds; ++round) {
    for (Contestant& each : contestants) each.seconds.push_back(seconds_of(each.copy));
  }
  std::vector<Timing> timings;
  for (Contestant& each : contestants) {
    std::ranges::sort(each.seconds);
    timings.push_back({each.name, static_cast<double>(size) / each.seconds[rounds / 2] / 1e9});
  }
  return timings;
}

}  // namespace stfs::gpu_check
