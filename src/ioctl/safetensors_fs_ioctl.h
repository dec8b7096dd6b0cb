/* The ioctls of a safetensors-fs mount. See safetensors-fs-gpu(7).
 *
 * This is a permanent interface: no field moves or changes its meaning. The structs hold no
 * pointer and no implicit padding, so they are the same in every language and on every ABI.
 *
 * Start from a struct of zeros, and set `head.version`. Reserved fields and unknown flags are
 * refused unless they are zero, so that they can be given a meaning later.
 */
#ifndef SAFETENSORS_FS_IOCTL_H
#define SAFETENSORS_FS_IOCTL_H

#include <linux/ioctl.h>
#include <stdint.h>

#define STFS_IOCTL_TYPE 0xB9
#define STFS_IOCTL_VERSION 1

#define STFS_IOC_INFO _IOWR(STFS_IOCTL_TYPE, 1, struct stfs_info)
#define STFS_IOC_GPU_COPY _IOWR(STFS_IOCTL_TYPE, 2, struct stfs_gpu_copy)
#define STFS_IOC_GPU_BATCH _IOWR(STFS_IOCTL_TYPE, 3, struct stfs_gpu_batch)
#define STFS_IOC_GPU_DEVICE _IOWR(STFS_IOCTL_TYPE, 4, struct stfs_gpu_device)

#define STFS_MAX_RANK 64
#define STFS_DTYPE_SIZE 12
#define STFS_MESSAGE_SIZE 488
#define STFS_BATCH_ITEMS 128
#define STFS_BATCH_HANDLES 32
#define STFS_BATCH_NAMES_SIZE 8192

/* NOLINTBEGIN(readability-identifier-naming) */

/* Every struct starts with this, and every reply rewrites it, also when the ioctl fails.
 *
 * A copy that a signal interrupts fails with EINTR. Sent again as it came back, it goes on from
 * `done`; with any other `error`, `done` is ignored and the copy starts from the beginning. */
struct stfs_head {
  uint32_t version;   /* STFS_IOCTL_VERSION. The reply holds the daemon's. */
  int32_t error;      /* The errno, or 0. */
  int32_t cuda_error; /* The CUresult behind it, or 0. */
  int32_t item;       /* The index of the item that it is about, or -1. */
  uint64_t done;      /* This many bytes have arrived, counting through the items in order. */
  char message[STFS_MESSAGE_SIZE]; /* One line that ends in a zero byte; empty on success. */
};

/* On a tensor, or a view without a format. All but the head is output. It never starts CUDA. */
struct stfs_info {
  struct stfs_head head;
  uint64_t size; /* In bytes. */
  uint32_t rank;
  uint32_t element_bits;       /* 0 for GGUF's block types. */
  char dtype[STFS_DTYPE_SIZE]; /* As in user.dtype, such as "BF16", padded with zeros. */
  uint32_t reserved[9];
  uint64_t shape[STFS_MAX_RANK];
};

/* A CUuuid. Device ordinals differ between processes, and UUIDs do not. */
struct stfs_gpu_uuid {
  uint8_t bytes[16];
};

/* A CUipcMemHandle, or cudaIpcMemHandle_t, of the base of an allocation. */
struct stfs_gpu_handle {
  uint8_t bytes[64];
};

/* On a tensor, or a view without a format: copies a range of the file to the device. Work that
 * the caller has queued on that memory must have finished. Any reply means that writing has
 * stopped, and that the handle is closed. */
struct stfs_gpu_copy {
  struct stfs_head head;
  struct stfs_gpu_uuid gpu;
  struct stfs_gpu_handle handle;
  uint64_t file_offset;
  uint64_t length;        /* Exact: a range that passes either end is refused, not cut. */
  uint64_t device_offset; /* From the base of the allocation. */
  uint32_t reserved[6];
};

/* Refuses the item unless its range ends where the file does. With a length of 0, that checks a
 * file's size and copies nothing. */
#define STFS_ITEM_ENDS_FILE 1

struct stfs_gpu_item {
  uint64_t file_offset;
  uint64_t length;
  uint64_t device_offset;
  uint16_t name;  /* Where its path starts in `names`. */
  uint8_t handle; /* An index into `handles`; ignored if the length is 0. */
  uint8_t flags;
  char dtype[STFS_DTYPE_SIZE]; /* Unless it is empty, the file must have this dtype. */
};

/* On a folder: many copies to one GPU. All are checked before the first is written. */
struct stfs_gpu_batch {
  struct stfs_head head;
  struct stfs_gpu_uuid gpu;
  uint32_t handle_count;
  uint32_t item_count;
  uint32_t reserved[10];
  struct stfs_gpu_handle handles[STFS_BATCH_HANDLES];
  struct stfs_gpu_item items[STFS_BATCH_ITEMS];
  /* Paths from the folder, without "..". Each ends in a zero byte. */
  char names[STFS_BATCH_NAMES_SIZE];
};

#define STFS_DEVICE_STATUS 0  /* Only reports. */
#define STFS_DEVICE_START 1   /* Starts the worker now, so that the first copy need not. */
#define STFS_DEVICE_RELEASE 2 /* Ends it now, which frees its context; EBUSY during a copy. */

/* On any file or folder: the process that writes to one GPU for this user. */
struct stfs_gpu_device {
  struct stfs_head head;
  struct stfs_gpu_uuid gpu;
  uint32_t action;
  /* The rest is output, and tells the state after the action. */
  uint32_t is_running;
  uint32_t driver_version; /* As cuDriverGetVersion gives it. */
  uint32_t requests;       /* Running or waiting. */
  uint64_t pinned_bytes;
  uint32_t reserved[6];
  char name[128];
};

/* NOLINTEND(readability-identifier-naming) */

#endif
