#include "client/cuda/destinations.h"

#include <array>

#include "base/checked.h"

namespace stfs::client {

using gpu::driver;

Destinations::Destinations(std::span<const stfs_target> targets) {
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].size == 0) continue;
    const Allocation* allocation = gpu::for_item(i, [&] { return &allocation_of(targets[i]); });
    by_context_[allocation->context].push_back({targets[i], i, allocation});
  }
}

const Allocation& Destinations::allocation_of(const stfs_target& target) {
  auto entry = allocations_.lower_bound(target.address);
  if (entry == allocations_.end() || target.address - entry->first >= entry->second.size) {
    const Allocation found = ask_driver(target.address);
    entry = allocations_.emplace(found.base, found).first;
  }
  const Allocation& allocation = entry->second;
  if (!fits_inside(target.address - allocation.base, target.size, allocation.size)) {
    fail(gpu::error_outside_allocation, "{} bytes at offset {} do not fit an allocation of {}",
         target.size, target.address - allocation.base, allocation.size);
  }
  return allocation;
}

Allocation Destinations::ask_driver(CUdeviceptr address) {
  CUcontext context = nullptr;
  unsigned type = 0;
  int ordinal = 0;
  CUdeviceptr base = 0;
  size_t size = 0;
  // cuda.h calls these booleans, and gives them no width. Any width reads right from zeros.
  uint64_t is_managed = 0;
  uint64_t is_exportable = 0;
  std::array attributes{CU_POINTER_ATTRIBUTE_CONTEXT,
                        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                        CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
  std::array<void*, attributes.size()> values{&context, &type,       &ordinal,      &base,
                                              &size,    &is_managed, &is_exportable};
  if (address != 0) {
    driver().pointer_attributes(attributes.size(), attributes.data(), values.data(), address);
  }
  if (type != CU_MEMORYTYPE_DEVICE && is_managed == 0) {
    fail(EFAULT, "the address {:#x} is not in a GPU's memory", address);
  }

  const gpu::Device device(ordinal);
  if (context == nullptr)
    context = primary_contexts_.try_emplace(ordinal, device).first->second.get();

  // An IPC handle covers the range that this call gives. Other memory must not be asked: for an
  // expandable segment it gives one mapped piece, and a tensor can lie across several.
  const bool can_export = is_exportable != 0 && is_managed == 0;
  if (can_export) {
    const gpu::ContextScope scope(context);
    driver().address_range(&base, &size, address);
  }
  return {base, size, context, device, can_export};
}

}  // namespace stfs::client
