#include "client/gpu_check/with_cuda/trials.h"

#include <list>

#include "base/scope_guard.h"
#include "base/text.h"
#include "client/cuda/copy.h"
#include "client/gpu_check/with_cuda/guarded_memory.h"

namespace stfs::gpu_check {
namespace {

// These errors say what the machine does not allow, rather than that something is broken.
bool is_unavailability(const Error& error) {
  const int result = gpu::failure_head(error).cuda_error;
  return error.code() == EBUSY || error.code() == gpu::error_handle ||
         error.code() == gpu::error_device_full || result == CUDA_ERROR_NOT_SUPPORTED ||
         result == CUDA_ERROR_NOT_PERMITTED;
}

// `work` returns what it verified.
Trial attempt(std::string name, FunctionRef<std::string()> work) {
  try {
    return {name, Trial::Verdict::right, work()};
  } catch (const Error& error) {
    return {std::move(name),
            is_unavailability(error) ? Trial::Verdict::unavailable : Trial::Verdict::wrong,
            error.what()};
  }
}

std::string summary(size_t files, const stfs_report& report) {
  std::string text = plural(files, "file");
  for (const auto& [bytes, route] : {std::pair{report.direct_bytes, "direct"},
                                     {report.staged_bytes, "staged"},
                                     {report.local_bytes, "local"}}) {
    if (bytes > 0) text += fmt::format(", {} {}", human_bytes(bytes), route);
  }
  return text;
}

// Half of the small tensors share an allocation, and half have one each. An expandable segment
// takes 2 MiB at least, so with that kind of memory all tensors share one allocation.
std::string copy_everything(const Bench& bench, const client::ModelAccess& folder, MemoryKind kind,
                            stfs_route route) {
  std::list<GuardedMemory> allocations;
  const ScopeGuard before_freeing([] { gpu::driver().context_wait.attempt(); });
  const std::span small(bench.sample.small());
  const size_t sharing = kind == MemoryKind::expandable ? small.size() : small.size() / 2;
  allocations.emplace_back(bench.device, kind, bench.sample.assorted());
  allocations.emplace_back(bench.device, kind, small.first(sharing));
  allocations.emplace_back(bench.device, kind, std::span(&bench.sample.large(), 1));
  for (const Expected& file : small.subspan(sharing)) {
    allocations.emplace_back(bench.device, kind, std::span(&file, 1));
  }

  std::vector<stfs_target> targets;
  for (const GuardedMemory& memory : allocations) {
    targets.insert(targets.end(), memory.targets().begin(), memory.targets().end());
  }
  const stfs_report report = client::copy(folder, targets, route);
  for (const GuardedMemory& memory : allocations) memory.verify();
  return summary(targets.size(), report);
}

std::string copy_a_range(const Bench& bench) {
  constexpr uint64_t skipped = 12345;
  const Bytes large = bench.sample.large().bytes;
  const Expected range{"the range", nullptr, large.subspan(skipped, large.size() - 2 * skipped)};
  const GuardedMemory guarded(bench.device, MemoryKind::plain, {&range, 1});
  gpu::driver().context_wait();
  bench.copy_range(skipped, range.bytes.size(), guarded.address(), GuardedMemory::guard_size);
  guarded.verify();
  return human_bytes(range.bytes.size());
}

std::string overrun_an_allocation(const Bench& bench) {
  const GuardedMemory guarded(bench.device, MemoryKind::plain, {});
  gpu::driver().context_wait();
  // The driver may count the rest of a shared block of 2 MiB as part of a small allocation.
  const uint64_t length = bench.sample.large().bytes.size();
  try {
    bench.copy_range(0, length, guarded.address(), length > 2 * MiB ? 0 : 2 * MiB);
  } catch (const Error& error) {
    if (error.code() != gpu::error_outside_allocation) throw;
    guarded.verify();
    return "refused, and nothing written";
  }
  fail(EILSEQ, "it was not refused");
}

}  // namespace

void Bench::copy_range(uint64_t file_offset, uint64_t length, CUdeviceptr allocation,
                       uint64_t device_offset) const {
  stfs_gpu_copy request{.gpu = device.uuid(),
                        .handle = gpu::export_handle(allocation),
                        .file_offset = file_offset,
                        .length = length,
                        .device_offset = device_offset};
  folder.ask(sample.large().path, STFS_IOC_GPU_COPY, request.head);
}

std::vector<Trial> run_trials(const Bench& bench) {
  std::vector<Trial> trials;
  const auto add = [&](const char* name, MemoryKind kind, stfs_route route) {
    trials.push_back(
        attempt(name, [&] { return copy_everything(bench, bench.folder, kind, route); }));
  };
  trials.push_back(attempt(ioctl_trial, [&] { return copy_a_range(bench); }));
  trials.push_back(
      attempt("a copy past its allocation", [&] { return overrun_an_allocation(bench); }));
  add("direct route", MemoryKind::plain, STFS_ROUTE_DIRECT);
  add(staged_trial, MemoryKind::plain, STFS_ROUTE_STAGED);
  add(local_trial, MemoryKind::plain, STFS_ROUTE_LOCAL);
  trials.push_back(attempt(unmounted_trial, [&] {
    return copy_everything(bench, bench.unmounted, MemoryKind::plain, STFS_ROUTE_AUTO);
  }));
  if (ExpandableMemory::is_supported(bench.device))
    add("chosen route to expandable segments", MemoryKind::expandable, STFS_ROUTE_AUTO);
  if (bench.device.attribute(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY) != 0) {
    add("chosen route to managed memory", MemoryKind::managed, STFS_ROUTE_AUTO);
  }
  if (bench.device.attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0) {
    add("chosen route to a memory pool", MemoryKind::pooled, STFS_ROUTE_AUTO);
  }
  return trials;
}

}  // namespace stfs::gpu_check
