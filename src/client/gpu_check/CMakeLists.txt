include(${PROJECT_SOURCE_DIR}/src/gpu/find_cuda.cmake)

stfs_library(gpu_check stfs_client)
if(TARGET stfs_cuda_headers)
  file(GLOB sources CONFIGURE_DEPENDS with_cuda/*.cpp)
  target_sources(stfs_gpu_check PRIVATE ${sources})
else()
  target_sources(stfs_gpu_check PRIVATE without_cuda/check.cpp)
endif()
