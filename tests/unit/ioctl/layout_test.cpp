// The ioctls are a permanent interface. If a number here has to change, the change is wrong.
#include <gtest/gtest.h>

#include <cstddef>

#include "ioctl/safetensors_fs_ioctl.h"

namespace {

#define EXPECT_FIELD(Struct, field, offset, size) \
  EXPECT_EQ(offsetof(Struct, field), offset);     \
  EXPECT_EQ(sizeof(Struct::field), size)

TEST(IoctlLayout, Numbers) {
  EXPECT_EQ(STFS_IOC_INFO, 0xC440B901);
  EXPECT_EQ(STFS_IOC_GPU_COPY, 0xC280B902);
  EXPECT_EQ(STFS_IOC_GPU_BATCH, 0xFE40B903);
  EXPECT_EQ(STFS_IOC_GPU_DEVICE, 0xC2C0B904);
  EXPECT_EQ(STFS_IOCTL_VERSION, 1);
  EXPECT_EQ(STFS_ITEM_ENDS_FILE, 1);
  EXPECT_EQ(STFS_DEVICE_STATUS, 0);
  EXPECT_EQ(STFS_DEVICE_START, 1);
  EXPECT_EQ(STFS_DEVICE_RELEASE, 2);
}

TEST(IoctlLayout, Head) {
  EXPECT_FIELD(stfs_head, version, 0, 4);
  EXPECT_FIELD(stfs_head, error, 4, 4);
  EXPECT_FIELD(stfs_head, cuda_error, 8, 4);
  EXPECT_FIELD(stfs_head, item, 12, 4);
  EXPECT_FIELD(stfs_head, done, 16, 8);
  EXPECT_FIELD(stfs_head, message, 24, 488);
  EXPECT_EQ(sizeof(stfs_head), 512);
}

TEST(IoctlLayout, Info) {
  EXPECT_FIELD(stfs_info, head, 0, 512);
  EXPECT_FIELD(stfs_info, size, 512, 8);
  EXPECT_FIELD(stfs_info, rank, 520, 4);
  EXPECT_FIELD(stfs_info, element_bits, 524, 4);
  EXPECT_FIELD(stfs_info, dtype, 528, 12);
  EXPECT_FIELD(stfs_info, reserved, 540, 36);
  EXPECT_FIELD(stfs_info, shape, 576, 512);
  EXPECT_EQ(sizeof(stfs_info), 1088);
}

TEST(IoctlLayout, Copy) {
  EXPECT_FIELD(stfs_gpu_copy, head, 0, 512);
  EXPECT_FIELD(stfs_gpu_copy, gpu, 512, 16);
  EXPECT_FIELD(stfs_gpu_copy, handle, 528, 64);
  EXPECT_FIELD(stfs_gpu_copy, file_offset, 592, 8);
  EXPECT_FIELD(stfs_gpu_copy, length, 600, 8);
  EXPECT_FIELD(stfs_gpu_copy, device_offset, 608, 8);
  EXPECT_FIELD(stfs_gpu_copy, reserved, 616, 24);
  EXPECT_EQ(sizeof(stfs_gpu_copy), 640);
}

TEST(IoctlLayout, Item) {
  EXPECT_FIELD(stfs_gpu_item, file_offset, 0, 8);
  EXPECT_FIELD(stfs_gpu_item, length, 8, 8);
  EXPECT_FIELD(stfs_gpu_item, device_offset, 16, 8);
  EXPECT_FIELD(stfs_gpu_item, name, 24, 2);
  EXPECT_FIELD(stfs_gpu_item, handle, 26, 1);
  EXPECT_FIELD(stfs_gpu_item, flags, 27, 1);
  EXPECT_FIELD(stfs_gpu_item, dtype, 28, 12);
  EXPECT_EQ(sizeof(stfs_gpu_item), 40);
}

TEST(IoctlLayout, Batch) {
  EXPECT_FIELD(stfs_gpu_batch, head, 0, 512);
  EXPECT_FIELD(stfs_gpu_batch, gpu, 512, 16);
  EXPECT_FIELD(stfs_gpu_batch, handle_count, 528, 4);
  EXPECT_FIELD(stfs_gpu_batch, item_count, 532, 4);
  EXPECT_FIELD(stfs_gpu_batch, reserved, 536, 40);
  EXPECT_FIELD(stfs_gpu_batch, handles, 576, 2048);
  EXPECT_FIELD(stfs_gpu_batch, items, 2624, 5120);
  EXPECT_FIELD(stfs_gpu_batch, names, 7744, 8192);
  EXPECT_EQ(sizeof(stfs_gpu_batch), 15936);
}

TEST(IoctlLayout, Device) {
  EXPECT_FIELD(stfs_gpu_device, head, 0, 512);
  EXPECT_FIELD(stfs_gpu_device, gpu, 512, 16);
  EXPECT_FIELD(stfs_gpu_device, action, 528, 4);
  EXPECT_FIELD(stfs_gpu_device, is_running, 532, 4);
  EXPECT_FIELD(stfs_gpu_device, driver_version, 536, 4);
  EXPECT_FIELD(stfs_gpu_device, requests, 540, 4);
  EXPECT_FIELD(stfs_gpu_device, pinned_bytes, 544, 8);
  EXPECT_FIELD(stfs_gpu_device, reserved, 552, 24);
  EXPECT_FIELD(stfs_gpu_device, name, 576, 128);
  EXPECT_EQ(sizeof(stfs_gpu_device), 704);
}

}  // namespace
