#include "gpu/cuda/driver.h"

#include <dlfcn.h>

namespace stfs::gpu {
namespace {

// A later version would give other signatures: from 13.0 on, cuCtxSynchronize takes a context.
constexpr int api_version = 12000;

// mount(8) removes LD_LIBRARY_PATH, on which containers, WSL and NixOS rely to find the driver.
void* open_library() {
  if (void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)) return library;
  const std::string reason = dlerror();
  for (const char* folder : {"/usr/local/nvidia/lib64", "/usr/local/nvidia/lib", "/usr/lib/wsl/lib",
                             "/run/opengl-driver/lib"}) {
    const std::string path = fmt::format("{}/libcuda.so.1", folder);
    if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  }
  fail(error_no_driver, "there is no CUDA driver: {}", reason);
}

// Never unloaded: the driver leaves threads and exit handlers behind.
PFN_cuGetProcAddress_v12000 load_library() {
  void* function = dlsym(open_library(), "cuGetProcAddress_v2");
  if (function == nullptr) {
    fail(error_no_driver, "the CUDA driver is too old; version 525 (CUDA 12.0) is the first to do");
  }
  return reinterpret_cast<PFN_cuGetProcAddress_v12000>(function);
}

int errno_for(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY: return error_device_full;
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_INVALID_DEVICE: return ENODEV;
    case CUDA_ERROR_DEVICE_UNAVAILABLE: return EBUSY;
    case CUDA_ERROR_STUB_LIBRARY:
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE: return error_no_driver;
    default: return error_cuda;
  }
}

}  // namespace

void* find_driver_function(const char* name) {
  static const PFN_cuGetProcAddress_v12000 find = load_library();
  void* function = nullptr;
  const CUresult result =
      find(name, &function, api_version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  if (result == CUDA_SUCCESS && function != nullptr) return function;
  throw Failure(error_no_driver,
                result == CUDA_ERROR_STUB_LIBRARY
                    ? "there is no CUDA driver: libcuda.so.1 is only the toolkit's stub"
                    : fmt::format("the CUDA driver has no function {}", name),
                result);
}

std::string describe(CUresult result) {
  static const DriverFunction<PFN_cuGetErrorName_v6000> get_name("cuGetErrorName");
  const char* name = nullptr;
  if (get_name.attempt(result, &name) != CUDA_SUCCESS) name = "an unknown error";
  return fmt::format("{} ({})", name, static_cast<int>(result));
}

void fail_cuda(const char* function, CUresult result) {
  throw Failure(errno_for(result), fmt::format("{} failed with {}", function, describe(result)),
                result);
}

const Driver& driver() {
  static const Driver loaded = [] {
    const Driver functions;
    functions.init(0);
    return functions;
  }();
  return loaded;
}

}  // namespace stfs::gpu
