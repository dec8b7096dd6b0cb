/* Copies one file of a mount to the first GPU with the bare ioctl, reads it back, and prints it.
 *
 *   cc example.c $(pkg-config --cflags safetensors_fs) -I/usr/local/cuda/include -lcuda
 *   ./a.out '/mnt/m/embed.weight[0:8].f32' | od -f
 */
#include <cuda.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "safetensors_fs_ioctl.h"

static void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  fprintf(stderr, "CUDA error %d\n", (int)result);
  exit(EXIT_FAILURE);
}

static void ask(int fd, unsigned long command, struct stfs_head* head) {
  head->version = STFS_IOCTL_VERSION;
  while (ioctl(fd, command, head) != 0) {
    if (errno == EINTR) continue; /* The same struct goes on where it stopped. */
    fprintf(stderr, "%s: %s\n", strerror(errno), head->message);
    exit(EXIT_FAILURE);
  }
}

int main(int argc, char** argv) {
  const int fd = argc == 2 ? open(argv[1], O_RDONLY) : -1;
  if (fd < 0) {
    fprintf(stderr, "give the path of a tensor or view in a mount\n");
    return EXIT_FAILURE;
  }
  struct stfs_info info = {0};
  ask(fd, STFS_IOC_INFO, &info.head);
  if (info.size == 0) return EXIT_SUCCESS;

  CUdevice device;
  CUcontext context;
  CUdeviceptr buffer;
  CUuuid uuid;
  CUipcMemHandle handle;
  check(cuInit(0));
  check(cuDeviceGet(&device, 0));
  check(cuDeviceGetUuid_v2(&uuid, device));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxPushCurrent(context));
  check(cuMemAlloc(&buffer, info.size));
  check(cuIpcGetMemHandle(&handle, buffer));
  check(cuCtxSynchronize()); /* The daemon cannot wait for our streams. */

  struct stfs_gpu_copy copy = {.length = info.size};
  memcpy(&copy.gpu, &uuid, sizeof copy.gpu);
  memcpy(&copy.handle, &handle, sizeof copy.handle);
  ask(fd, STFS_IOC_GPU_COPY, &copy.head);

  void* bytes = malloc(info.size);
  if (bytes == NULL) return EXIT_FAILURE;
  check(cuMemcpyDtoH(bytes, buffer, info.size));
  fwrite(bytes, 1, info.size, stdout);
  free(bytes);
  check(cuMemFree(buffer));
  return EXIT_SUCCESS;
}
