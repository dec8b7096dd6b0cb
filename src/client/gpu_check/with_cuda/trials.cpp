#include "client/gpu_check/with_cuda/trials.h"

#include <algorithm>
#include <list>
#include <memory>

#include "base/checked.h"
#include "base/scope_guard.h"
#include "base/text.h"
#include "client/cuda/copy.h"
#include "client/safetensors_fs.h"
#include "gpu/cuda/driver.h"

namespace stfs::gpu_check {
namespace {

enum class MemoryKind { plain, managed, pooled, expandable };

// These functions are kept out of gpu::Driver, since only this check needs them.
struct VirtualMemory {
  template <class Pointer>
  using Function = gpu::DriverFunction<Pointer>;

  Function<PFN_cuMemGetAllocationGranularity_v10020> granularity{"cuMemGetAllocationGranularity"};
  Function<PFN_cuMemAddressReserve_v10020> reserve{"cuMemAddressReserve"};
  Function<PFN_cuMemAddressFree_v10020> unreserve{"cuMemAddressFree"};
  Function<PFN_cuMemCreate_v10020> create{"cuMemCreate"};
  Function<PFN_cuMemRelease_v10020> release{"cuMemRelease"};
  Function<PFN_cuMemMap_v10020> map{"cuMemMap"};
  Function<PFN_cuMemUnmap_v10020> unmap{"cuMemUnmap"};
  Function<PFN_cuMemSetAccess_v10020> set_access{"cuMemSetAccess"};
};

const VirtualMemory& virtual_memory() {
  static const VirtualMemory functions;
  return functions;
}

using gpu::driver;

constexpr unsigned char guard_value = 0xC3;

CUdeviceptr allocate(MemoryKind kind, size_t size) {
  CUdeviceptr address = 0;
  switch (kind) {
    case MemoryKind::managed:
      driver().allocate_managed(&address, size, CU_MEM_ATTACH_GLOBAL);
      break;
    case MemoryKind::pooled: driver().allocate_from_pool(&address, size, nullptr); break;
    default: driver().allocate(&address, size);
  }
  return address;
}

void compare(CUdeviceptr address, Bytes expected, std::string_view what) {
  constexpr uint64_t step = 16 * MiB;
  std::vector<std::byte> found;
  for (uint64_t done = 0; done < expected.size(); done += step) {
    found.resize(std::min(step, expected.size() - done));
    driver().copy_to_host(found.data(), address + done, found.size());
    if (std::memcmp(found.data(), &expected[done], found.size()) == 0) continue;
    const auto [is, should_be] = std::ranges::mismatch(found, expected.subspan(done));
    fail(EILSEQ, "byte {} of {} is {:#04x}, not {:#04x}", should_be - expected.begin(), what,
         std::to_integer<int>(*is), std::to_integer<int>(*should_be));
  }
}

// Device memory as PyTorch makes it under expandable_segments:True: one range of addresses, into
// which separate pieces are mapped side by side.
class ExpandableMemory : Immovable {
 public:
  static bool is_supported(const gpu::Device& device) {
    try {
      virtual_memory();
    } catch (const Error&) {
      return false;
    }
    return device.attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) != 0;
  }

  ExpandableMemory(const gpu::Device& device, size_t size) {
    const VirtualMemory& driver = virtual_memory();
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device.get()},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    const CUmemAllocationProp kind{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                   .location = access.location};
    driver.granularity(&piece_size_, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    reserved_ = round_up(size, piece_size_);
    driver.reserve(&address_, reserved_, 0, 0, 0);
    try {
      for (; mapped_ < reserved_; mapped_ += piece_size_) {
        CUmemGenericAllocationHandle piece = 0;
        driver.create(&piece, piece_size_, &kind, 0);
        const ScopeGuard mapping_keeps_it([&] { driver.release.attempt(piece); });
        driver.map(address_ + mapped_, piece_size_, 0, piece, 0);
      }
      driver.set_access(address_, reserved_, &access, 1);
    } catch (...) {
      release();
      throw;
    }
  }

  ~ExpandableMemory() { release(); }

  CUdeviceptr address() const { return address_; }

 private:
  void release() noexcept {
    for (size_t offset = 0; offset < mapped_; offset += piece_size_)
      virtual_memory().unmap.attempt(address_ + offset, piece_size_);
    virtual_memory().unreserve.attempt(address_, reserved_);
  }

  CUdeviceptr address_ = 0;
  size_t piece_size_ = 0;
  size_t reserved_ = 0;
  size_t mapped_ = 0;
};

// Device memory to copy into, of each kind that programs use. An allocation has a place for each
// file, and guard bytes around every place, so that a stray write shows.
class GuardedMemory {
 public:
  // Odd, so that the places have all kinds of alignment.
  static constexpr uint64_t guard_size = 1021;

  // Writing the guard bytes is only queued, as a kernel would be. So they overwrite a copy that
  // fails to wait for queued work.
  GuardedMemory(const gpu::Device& device, MemoryKind kind, std::span<const Expected> files)
      : files_(files) {
    uint64_t size = guard_size;
    for (const Expected& file : files) {
      targets_.push_back({file.path.c_str(), size, file.bytes.size(), file.dtype});
      size += file.bytes.size() + guard_size;
    }
    if (kind == MemoryKind::expandable) {
      expandable_ = std::make_unique<ExpandableMemory>(device, size);
    } else {
      memory_ = std::make_unique<gpu::DeviceMemory>(allocate(kind, size), size);
    }
    for (stfs_target& target : targets_) target.address += address();
    driver().start_fill(address(), guard_value, size);
  }

  CUdeviceptr address() const { return expandable_ ? expandable_->address() : memory_->address(); }
  const std::vector<stfs_target>& targets() const { return targets_; }

  // Fails with EILSEQ, naming the first byte that is wrong.
  void verify() const {
    const std::vector guard(guard_size, std::byte{guard_value});
    compare(address(), guard, "the first guard");
    for (size_t i = 0; i < files_.size(); ++i) {
      compare(targets_[i].address, files_[i].bytes, files_[i].path);
      compare(targets_[i].address + targets_[i].size, guard, "the guard after " + files_[i].path);
    }
  }

 private:
  std::span<const Expected> files_;
  std::unique_ptr<gpu::DeviceMemory> memory_;
  std::unique_ptr<ExpandableMemory> expandable_;  // In place of `memory_`.
  std::vector<stfs_target> targets_;
};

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
  const std::span small(bench.sample.small);
  const size_t sharing = kind == MemoryKind::expandable ? small.size() : small.size() / 2;
  allocations.emplace_back(bench.device, kind, bench.sample.assorted);
  allocations.emplace_back(bench.device, kind, small.first(sharing));
  allocations.emplace_back(bench.device, kind, std::span(&bench.sample.large, 1));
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
  const Bytes large = bench.sample.large.bytes;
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
  const uint64_t length = bench.sample.large.bytes.size();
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
  folder.ask(sample.large.path, STFS_IOC_GPU_COPY, request.head);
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
