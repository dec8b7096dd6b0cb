/* Fills GPU memory with a model's tensors, with or without a mount. See safetensors-fs-gpu(7).
 *
 * Functions return 0 or an errno unless they say otherwise, and are safe from any thread. None
 * needs a current CUDA context, and none changes which is current. The CUDA driver is loaded on
 * first use.
 */
#ifndef SAFETENSORS_FS_H
#define SAFETENSORS_FS_H

#include <stddef.h>
#include <stdint.h>

#include "safetensors_fs_ioctl.h"

#ifdef __cplusplus
extern "C" {
#endif

#define STFS_API __attribute__((visibility("default")))

/* NOLINTBEGIN(readability-identifier-naming) */

enum stfs_route {
  STFS_ROUTE_AUTO = 0,   /* The first of these that works, for each target. */
  STFS_ROUTE_DIRECT = 1, /* The daemon writes to the target. */
  STFS_ROUTE_STAGED = 2, /* It writes to a buffer on the device, and we copy from there. */
  STFS_ROUTE_LOCAL = 3   /* We read the files, and copy in this process. */
};

struct stfs_target {
  const char* path;  /* Of a tensor or view, from the folder, without "..". */
  uint64_t address;  /* A device pointer: anywhere in any allocation, on any GPU. */
  uint64_t size;     /* The file must have exactly this many bytes. */
  const char* dtype; /* And this dtype, such as "BF16", unless it is null or empty. */
};

struct stfs_report {
  uint64_t direct_bytes;
  uint64_t staged_bytes;
  uint64_t local_bytes;
  /* Of a failure: its `item` is an index into the targets. After a success, its message tells why
   * the local route was taken, if that was not asked for. */
  struct stfs_head head;
};

/* Waits for the work that is queued in the targets' contexts, and fills each target with its file.
 * All files and pointers are checked before the first is written. Targets must not overlap.
 * `folder` is a folder of a mount, or any SOURCE.
 *
 * Signals do not interrupt it. To stop it with EINTR, make `*cancel` nonzero, from a signal handler
 * or another thread. `cancel` and `report` may be null. */
STFS_API int stfs_copy(const char* folder, const struct stfs_target* targets, size_t count,
                       enum stfs_route route, const volatile int* cancel,
                       struct stfs_report* report);

/* STFS_IOC_INFO by path. It needs no GPU. */
STFS_API int stfs_describe(const char* path, struct stfs_info* info);

/* STFS_IOC_GPU_DEVICE by path, for the GPU that has this ordinal in this process. */
STFS_API int stfs_worker(const char* folder, int ordinal, uint32_t action,
                         struct stfs_gpu_device* device);

/* A model that is open for several calls. */
struct stfs_model;

/* `source` is any SOURCE, which needs no FUSE and no privilege, or a folder of a mount. `options`
 * is a list as for `-o`; for a mount it must be null or empty. `cancel` and `head` may be null.
 * Warnings about a SOURCE are in its file ".model/warnings.txt". */
STFS_API int stfs_model_open(const char* source, const char* options, const volatile int* cancel,
                             struct stfs_model** model, struct stfs_head* head);

/* No other call on the model may be running. It may be null. */
STFS_API void stfs_model_close(struct stfs_model* model);

/* 1 for a folder of a mount, and 0 for a SOURCE. */
STFS_API int stfs_model_is_mounted(const struct stfs_model* model);

/* As stfs_describe and stfs_copy, with paths in the model. */
STFS_API int stfs_model_describe(const struct stfs_model* model, const char* path,
                                 struct stfs_info* info);
STFS_API int stfs_model_copy(const struct stfs_model* model, const struct stfs_target* targets,
                             size_t count, enum stfs_route route, const volatile int* cancel,
                             struct stfs_report* report);

/* Reads a whole file, such as ".model/tensors.json", into `*size` bytes of the host's memory, and
 * sets `*size` to the file's size. A null `buffer` asks for the size alone; one that is too small
 * gives ERANGE. */
STFS_API int stfs_model_read(const struct stfs_model* model, const char* path, void* buffer,
                             uint64_t* size, struct stfs_head* head);

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif
