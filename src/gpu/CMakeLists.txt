include(find_cuda.cmake)

stfs_library(gpu stfs_content)
if(TARGET stfs_cuda_headers)
  add_subdirectory(cuda)
endif()
add_subdirectory(worker)
add_subdirectory(service)
