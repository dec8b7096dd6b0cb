#include "cli/gpu_check/with_cuda/timings.h"

#include <algorithm>
#include <chrono>
#include <functional>

#include "base/checked.h"
#include "client/cuda/copy.h"
#include "gpu/ring.h"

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

std::vector<Timing> run_timings(const Bench& bench, bool daemon_reaches_us) {
  const Expected& large = bench.sample.large();
  const uint64_t size = large.bytes.size();
  const gpu::DeviceMemory memory(size);
  const gpu::Ring host(divide_up(size, gpu::Ring::slot_size));
  const gpu::Pinned pinned(host.bytes());

  const auto plainly_from = [&](Bytes from) {
    return [&, from] { driver().copy_to_device(memory.address(), from.data(), size); };
  };
  const auto by_route = [&](stfs_route route) {
    return [&, route] {
      const stfs_target target{large.path.c_str(), memory.address(), size};
      client::copy(bench.folder, {&target, 1}, route, [] { return false; });
    };
  };
  std::vector<Contestant> contestants{{"plain pinned copy", plainly_from(host.bytes())}};
  if (daemon_reaches_us) {
    contestants.push_back({"ioctl", [&] { bench.copy_range(0, size, memory, 0); }});
    contestants.push_back({"staged route", by_route(STFS_ROUTE_STAGED)});
  }
  contestants.push_back({"local route", by_route(STFS_ROUTE_LOCAL)});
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
