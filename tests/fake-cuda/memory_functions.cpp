// Allocating, asking about and sharing memory.
#include <algorithm>

#include "fake-cuda/state.h"

using namespace fake_cuda;

namespace {

CUdeviceptr allocate(size_t size, Kind kind) {
  return state().memory.allocate(size, current_context()->device, kind);
}

int ordinal_of(int device) {
  const std::vector<int>& visible = state().visible_devices;
  return static_cast<int>(std::ranges::find(visible, device) - visible.begin());
}

// For an unknown pointer, every attribute is zero.
void get_attribute(const Allocation* found, CUpointer_attribute attribute, void* out) {
  const auto give = [&]<class T>(T value) { *static_cast<T*>(out) = value; };
  const auto is = [&](Kind kind) { return found != nullptr && found->kind == kind; };
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:  // These two kinds are the device's, not a context's.
      return give(found && !is(Kind::pooled) && !is(Kind::expandable)
                      ? &state().contexts[found->device]
                      : nullptr);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: return give(found ? unsigned{CU_MEMORYTYPE_DEVICE} : 0U);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return give(found ? ordinal_of(found->device) : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return give(is(Kind::managed));
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: return give(is(Kind::plain));
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return give(found ? found->address() : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return give(found ? found->size : 0);
    default: require(false, "the stand-in does not know this attribute");
  }
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return call(__func__, [&] { *address = allocate(size, Kind::plain); });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
  return call(__func__, [&] {
    require(flags == CU_MEM_ATTACH_GLOBAL, "only CU_MEM_ATTACH_GLOBAL is known");
    *address = allocate(size, Kind::managed);
  });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream /*stream*/) {
  return call(__func__, [&] { *address = allocate(size, Kind::pooled); });
}

CUresult cuMemFree(CUdeviceptr address) {
  return call_in_context(__func__, [&] { state().memory.free(address); });
}

CUresult cuMemHostRegister(void* start, size_t size, unsigned flags) {
  return call_in_context(__func__, [&] {
    require(flags == 0 && size > 0, "the stand-in knows no flags, and no empty range");
    refuse_unless(!has_trait("no_pinning"), CUDA_ERROR_NOT_SUPPORTED);
    require(state().pinned.emplace(static_cast<std::byte*>(start), size).second,
            "it is pinned already");
  });
}

CUresult cuMemHostUnregister(void* start) {
  return call_in_context(__func__, [&] {
    require(state().pinned.erase(static_cast<std::byte*>(start)) == 1, "it is not pinned");
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  return call_in_context(__func__, [&] {
    const Allocation* allocation = state().memory.find(address);
    refuse_unless(allocation != nullptr, CUDA_ERROR_NOT_FOUND);
    *base = allocation->address();
    *size = allocation->size;
    // Of an expandable range, it gives the one piece.
    for (const auto& [start, piece] : allocation->pieces) {
      if (start <= address) std::tie(*base, *size) = std::tie(start, piece.size);
    }
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** out,
                                CUdeviceptr address) {
  return call(__func__, [&] {
    const Allocation* allocation = state().memory.find(address);
    for (unsigned i = 0; i < count; ++i) get_attribute(allocation, attributes[i], out[i]);
  });
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return call_in_context(__func__, [&] { *handle = state().memory.export_handle(address); });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  return call(__func__, [&] {
    require(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, "cuda.h allows only one value of flags");
    *address = state().memory.open(handle, current_context()->device);
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return call_in_context(__func__, [&] { state().memory.close(address); });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
