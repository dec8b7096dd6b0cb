#include "gpu/cuda/device.h"

#include <algorithm>
#include <array>

#include "base/bytes.h"
#include "base/text.h"

namespace stfs::gpu {
namespace {

int device_count() {
  int count = 0;
  driver().device_count(&count);
  return count;
}

}  // namespace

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
