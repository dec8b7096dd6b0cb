#include "client/gpu_check/with_cuda/guarded_memory.h"

#include <algorithm>

#include "base/checked.h"
#include "base/scope_guard.h"

namespace stfs::gpu_check {
namespace {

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

}  // namespace

bool ExpandableMemory::is_supported(const gpu::Device& device) {
  try {
    virtual_memory();
  } catch (const Error&) {
    return false;
  }
  return device.attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) != 0;
}

ExpandableMemory::ExpandableMemory(const gpu::Device& device, size_t size) {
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

void ExpandableMemory::release() noexcept {
  for (size_t offset = 0; offset < mapped_; offset += piece_size_)
    virtual_memory().unmap.attempt(address_ + offset, piece_size_);
  virtual_memory().unreserve.attempt(address_, reserved_);
}

GuardedMemory::GuardedMemory(const gpu::Device& device, MemoryKind kind,
                             std::span<const Expected> files)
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

void GuardedMemory::verify() const {
  const std::vector guard(guard_size, std::byte{guard_value});
  compare(address(), guard, "the first guard");
  for (size_t i = 0; i < files_.size(); ++i) {
    compare(targets_[i].address, files_[i].bytes, files_[i].path);
    compare(targets_[i].address + targets_[i].size, guard, "the guard after " + files_[i].path);
  }
}

}  // namespace stfs::gpu_check
