#include "client/gpu_check/with_cuda/expandable_memory.h"

#include "base/checked.h"
#include "base/scope_guard.h"

namespace stfs::gpu_check {
namespace {

// Apart from gpu::Driver, since nothing but this check needs them.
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

}  // namespace stfs::gpu_check
