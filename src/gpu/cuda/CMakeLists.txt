stfs_library(gpu_cuda stfs_gpu stfs_cuda_headers ${CMAKE_DL_LIBS})
