// A GPU. Asking about one makes no context on it.
#pragma once

#include "gpu/cuda/driver.h"

namespace stfs::gpu {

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
