// The CUDA driver and its devices. The driver is loaded at run time, so that the same program runs
// where there is none. Each function has the type that cudaTypedefs.h gives it for CUDA 12.0, the
// version that we ask for.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string>

#include "gpu/failure.h"

namespace stfs::gpu {

void* find_driver_function(const char* name);

// "CUDA_ERROR_OUT_OF_MEMORY (2)"
std::string describe(CUresult result);

// Fails with the errno that stands for this result.
[[noreturn]] void fail_cuda(const char* function, CUresult result);

template <class Pointer>
class DriverFunction;

template <class... Parameters>
class DriverFunction<CUresult (*)(Parameters...)> {
 public:
  explicit DriverFunction(const char* name)
      : name_(name), function_(reinterpret_cast<decltype(function_)>(find_driver_function(name))) {}

  void operator()(Parameters... arguments) const { check(attempt(arguments...)); }

  // For destructors, and for callers who expect some failures.
  CUresult attempt(Parameters... arguments) const noexcept { return function_(arguments...); }

  void check(CUresult result) const {
    if (result != CUDA_SUCCESS) fail_cuda(name_, result);
  }

 private:
  const char* name_;
  CUresult (*function_)(Parameters...);
};

struct Driver {
  template <class Pointer>
  using Function = DriverFunction<Pointer>;

  Function<PFN_cuInit_v2000> init{"cuInit"};
  Function<PFN_cuDriverGetVersion_v2020> get_version{"cuDriverGetVersion"};

  Function<PFN_cuDeviceGetCount_v2000> device_count{"cuDeviceGetCount"};
  Function<PFN_cuDeviceGet_v2000> device_get{"cuDeviceGet"};
  Function<PFN_cuDeviceGetUuid_v11040> device_uuid{"cuDeviceGetUuid"};
  Function<PFN_cuDeviceGetName_v2000> device_name{"cuDeviceGetName"};
  Function<PFN_cuDeviceGetAttribute_v2000> device_attribute{"cuDeviceGetAttribute"};

  Function<PFN_cuDevicePrimaryCtxRetain_v7000> context_retain{"cuDevicePrimaryCtxRetain"};
  Function<PFN_cuDevicePrimaryCtxRelease_v11000> context_release{"cuDevicePrimaryCtxRelease"};
  Function<PFN_cuCtxPushCurrent_v4000> context_push{"cuCtxPushCurrent"};
  Function<PFN_cuCtxPopCurrent_v4000> context_pop{"cuCtxPopCurrent"};
  Function<PFN_cuCtxSynchronize_v2000> context_wait{"cuCtxSynchronize"};

  Function<PFN_cuStreamCreate_v2000> stream_create{"cuStreamCreate"};
  Function<PFN_cuStreamDestroy_v4000> stream_destroy{"cuStreamDestroy"};
  Function<PFN_cuStreamSynchronize_v2000> stream_wait{"cuStreamSynchronize"};
  Function<PFN_cuEventCreate_v2000> event_create{"cuEventCreate"};
  Function<PFN_cuEventDestroy_v4000> event_destroy{"cuEventDestroy"};
  Function<PFN_cuEventRecord_v2000> event_record{"cuEventRecord"};
  Function<PFN_cuEventSynchronize_v2000> event_wait{"cuEventSynchronize"};

  Function<PFN_cuMemAlloc_v3020> allocate{"cuMemAlloc"};
  Function<PFN_cuMemAllocManaged_v6000> allocate_managed{"cuMemAllocManaged"};
  Function<PFN_cuMemAllocAsync_v11020> allocate_from_pool{"cuMemAllocAsync"};
  Function<PFN_cuMemFree_v3020> free{"cuMemFree"};
  Function<PFN_cuMemHostRegister_v6050> pin{"cuMemHostRegister"};
  Function<PFN_cuMemHostUnregister_v4000> unpin{"cuMemHostUnregister"};
  Function<PFN_cuMemGetAddressRange_v3020> address_range{"cuMemGetAddressRange"};
  Function<PFN_cuPointerGetAttributes_v7000> pointer_attributes{"cuPointerGetAttributes"};

  Function<PFN_cuIpcGetMemHandle_v4010> ipc_export{"cuIpcGetMemHandle"};
  Function<PFN_cuIpcOpenMemHandle_v11000> ipc_open{"cuIpcOpenMemHandle"};
  Function<PFN_cuIpcCloseMemHandle_v4010> ipc_close{"cuIpcCloseMemHandle"};

  Function<PFN_cuMemcpyHtoDAsync_v3020> start_copy_to_device{"cuMemcpyHtoDAsync"};
  Function<PFN_cuMemcpyDtoDAsync_v3020> start_copy_on_device{"cuMemcpyDtoDAsync"};
  Function<PFN_cuMemcpyHtoD_v3020> copy_to_device{"cuMemcpyHtoD"};
  Function<PFN_cuMemcpyDtoH_v3020> copy_to_host{"cuMemcpyDtoH"};
  Function<PFN_cuMemsetD8_v3020> start_fill{"cuMemsetD8"};
};

// Loads and initialises the driver on first use. CUDA does not survive a fork after that.
const Driver& driver();

// A GPU. Asking about a GPU makes no context on it.
class Device {
 public:
  // Both fail with ENODEV if this process sees no such GPU.
  explicit Device(int ordinal);
  static Device with_uuid(const stfs_gpu_uuid& uuid);

  CUdevice get() const { return device_; }
  stfs_gpu_uuid uuid() const;
  std::string name() const;
  int attribute(CUdevice_attribute which) const;

 private:
  CUdevice device_ = 0;
};

int driver_version();

// As nvidia-smi shows it.
std::string to_string(const stfs_gpu_uuid& uuid);

}  // namespace stfs::gpu
