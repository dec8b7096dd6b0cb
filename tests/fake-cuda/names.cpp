// Functions by name, and the names of errors. Both work before cuInit.
#include "fake-cuda/state.h"

// A macro, since cuda.h turns many names into those of versions, and we need both.
#define FUNCTION(name) \
  { #name, reinterpret_cast < void*>(name) }
#define RESULT(name) \
  { name, #name }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuGetErrorName(CUresult result, const char** name) {
  static const std::map<CUresult, const char*> names{
      RESULT(CUDA_ERROR_INVALID_VALUE),  RESULT(CUDA_ERROR_OUT_OF_MEMORY),
      RESULT(CUDA_ERROR_NO_DEVICE),      RESULT(CUDA_ERROR_INVALID_DEVICE),
      RESULT(CUDA_ERROR_MAP_FAILED),     RESULT(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED),
      RESULT(CUDA_ERROR_INVALID_HANDLE), RESULT(CUDA_ERROR_ILLEGAL_STATE),
      RESULT(CUDA_ERROR_NOT_FOUND),      RESULT(CUDA_ERROR_ILLEGAL_ADDRESS),
      RESULT(CUDA_ERROR_NOT_SUPPORTED),  RESULT(CUDA_ERROR_ALREADY_MAPPED),
  };
  const auto found = names.find(result);
  *name = found != names.end() ? found->second : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// Like the real one, it succeeds with a null pointer for a function that it does not have.
CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* status) {
  static const std::map<std::string_view, void*> functions{
      FUNCTION(cuGetErrorName),
      FUNCTION(cuInit),
      FUNCTION(cuDriverGetVersion),
      FUNCTION(cuDeviceGetCount),
      FUNCTION(cuDeviceGet),
      {"cuDeviceGetUuid", reinterpret_cast<void*>(cuDeviceGetUuid_v2)},
      FUNCTION(cuDeviceGetName),
      FUNCTION(cuDeviceGetAttribute),
      FUNCTION(cuDevicePrimaryCtxRetain),
      FUNCTION(cuDevicePrimaryCtxRelease),
      FUNCTION(cuCtxPushCurrent),
      FUNCTION(cuCtxPopCurrent),
      FUNCTION(cuCtxSynchronize),
      FUNCTION(cuStreamCreate),
      FUNCTION(cuStreamDestroy),
      FUNCTION(cuStreamSynchronize),
      FUNCTION(cuEventCreate),
      FUNCTION(cuEventDestroy),
      FUNCTION(cuEventRecord),
      FUNCTION(cuEventSynchronize),
      FUNCTION(cuMemAlloc),
      FUNCTION(cuMemAllocManaged),
      FUNCTION(cuMemAllocAsync),
      FUNCTION(cuMemFree),
      FUNCTION(cuMemHostRegister),
      FUNCTION(cuMemHostUnregister),
      FUNCTION(cuMemGetAddressRange),
      FUNCTION(cuPointerGetAttributes),
      FUNCTION(cuIpcGetMemHandle),
      FUNCTION(cuIpcOpenMemHandle),
      FUNCTION(cuIpcCloseMemHandle),
      FUNCTION(cuMemcpyHtoDAsync),
      FUNCTION(cuMemcpyDtoDAsync),
      FUNCTION(cuMemcpyHtoD),
      FUNCTION(cuMemcpyDtoH),
      FUNCTION(cuMemsetD8),
      FUNCTION(cuMemGetAllocationGranularity),
      FUNCTION(cuMemAddressReserve),
      FUNCTION(cuMemAddressFree),
      FUNCTION(cuMemCreate),
      FUNCTION(cuMemRelease),
      FUNCTION(cuMemMap),
      FUNCTION(cuMemUnmap),
      FUNCTION(cuMemSetAccess),
  };
  // Only the signatures of CUDA 12 are here.
  const auto found = version / 1000 == 12 ? functions.find(name) : functions.end();
  *function = found != functions.end() ? found->second : nullptr;
  if (status != nullptr) {
    *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
