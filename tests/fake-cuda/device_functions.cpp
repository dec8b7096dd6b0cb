// Devices and contexts.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "fake-cuda/state.h"

using namespace fake_cuda;

namespace {

// As with the real driver, the list ends at the first entry that names no device.
std::vector<int> visible_devices() {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  std::istringstream entries(list != nullptr ? list : "0,1");
  std::vector<int> devices;
  for (std::string entry; std::getline(entries, entry, ',') && (entry == "0" || entry == "1");) {
    devices.push_back(std::stoi(entry));
  }
  return devices;
}

int physical(CUdevice ordinal) {
  refuse_unless(static_cast<size_t>(ordinal) < state().visible_devices.size(),
                CUDA_ERROR_INVALID_DEVICE);
  return state().visible_devices[ordinal];
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuInit(unsigned flags) {
  read_settings();
  return call(__func__, [&] {
    require(flags == 0, "the flags must be 0");
    if (state().initialised_by == 0) state().visible_devices = visible_devices();
    refuse_unless(!state().visible_devices.empty(), CUDA_ERROR_NO_DEVICE);
    state().initialised_by = getpid();
  });
}

CUresult cuDriverGetVersion(int* version) {
  return call(__func__, [&] { *version = CUDA_VERSION; });
}

CUresult cuDeviceGetCount(int* count) {
  return call(__func__, [&] { *count = static_cast<int>(state().visible_devices.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, [&] {
    physical(ordinal);
    *device = ordinal;
  });
}

// Only the headers of CUDA 13 make the plain name stand for this version.
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return call(__func__,
              [&] { std::ranges::fill(uuid->bytes, static_cast<char>(0x10 + physical(device))); });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return call(__func__, [&] { std::snprintf(name, size, "Stand-in GPU %d", physical(device)); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call(__func__, [&] {
    physical(device);
    switch (attribute) {
      case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
        *value = has_trait("exclusive") ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : CU_COMPUTEMODE_DEFAULT;
        break;
      case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
      case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
      case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: *value = 1; break;
      default: require(false, "the stand-in does not know this attribute");
    }
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call(__func__, [&] {
    *context = &state().contexts[physical(device)];
    ++(*context)->retained;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call(__func__, [&] {
    require(state().contexts[physical(device)].retained-- > 0, "it was not retained");
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call(__func__, [&] {
    require(context != nullptr && context->retained > 0, "the context is not alive");
    context_stack.push_back(context);
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return call_in_context(__func__, [&] {
    *context = context_stack.back();
    context_stack.pop_back();
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
