# Makes the target stfs_cuda_headers if the CUDA Toolkit's headers are here. Nothing is linked: the
# driver is loaded at run time.
include_guard(GLOBAL)

option(STFS_CUDA "Build the GPU path if the CUDA Toolkit's headers are found" ON)
find_path(STFS_CUDA_INCLUDE cudaTypedefs.h
  HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda /opt/cuda
  PATH_SUFFIXES include nvidia/cuda_runtime/include)

if(STFS_CUDA AND STFS_CUDA_INCLUDE)
  file(STRINGS ${STFS_CUDA_INCLUDE}/cudaTypedefs.h is_recent REGEX PFN_cuGetProcAddress_v12000)
endif()
if(is_recent)
  add_library(stfs_cuda_headers INTERFACE)
  target_include_directories(stfs_cuda_headers SYSTEM INTERFACE ${STFS_CUDA_INCLUDE})
elseif(STFS_CUDA)
  message(NOTICE "GPU support is off: no CUDA Toolkit 12 or later was found (set CUDA_HOME).")
endif()
