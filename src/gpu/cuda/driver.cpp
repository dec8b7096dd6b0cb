#include "gpu/cuda/driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "base/bytes.h"
#include "base/text.h"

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

int device_count() {
  int count = 0;
  driver().device_count(&count);
  return count;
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

Device::Device(int ordinal) {
  if (const int count = device_count(); ordinal < 0 || ordinal >= count) {
    fail(ENODEV, "there is no GPU {}: this process sees {}", ordinal, plural(count, "GPU"));
  }
  driver().device_get(&device_, ordinal);
}

Device Device::with_uuid(const stfs_gpu_uuid& uuid) {
  const int count = device_count();
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const Device device(ordinal);
    if (std::ranges::equal(device.uuid().bytes, uuid.bytes)) return device;
  }
  fail(ENODEV, "{} is not among the {} that the mount sees; check its CUDA_VISIBLE_DEVICES",
       to_string(uuid), plural(count, "GPU"));
}

stfs_gpu_uuid Device::uuid() const {
  CUuuid uuid{};
  driver().device_uuid(&uuid, device_);
  return std::bit_cast<stfs_gpu_uuid>(uuid);
}

std::string Device::name() const {
  std::array<char, 256> name{};
  driver().device_name(name.data(), name.size(), device_);
  return std::string(field_text(name));
}

int Device::attribute(CUdevice_attribute which) const {
  int value = 0;
  driver().device_attribute(&value, which, device_);
  return value;
}

int driver_version() {
  int version = 0;
  driver().get_version(&version);
  return version;
}

std::string to_string(const stfs_gpu_uuid& uuid) {
  std::string text = to_hex(text_of(std::as_bytes(std::span(uuid.bytes))));
  for (const size_t position : {20, 16, 12, 8}) text.insert(position, 1, '-');
  return "GPU-" + text;
}

}  // namespace stfs::gpu
