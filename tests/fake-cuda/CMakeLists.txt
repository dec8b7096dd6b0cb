# A stand-in for the CUDA driver. Tests choose it with LD_LIBRARY_PATH; it is never installed.
if(NOT TARGET stfs_cuda_headers)
  return()
endif()

# Python loads it, and has no sanitizer's runtime.
if(STFS_SANITIZE)
  add_compile_options(-fno-sanitize=all)
  add_link_options(-fno-sanitize=all)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fake_cuda SHARED ${sources})
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  CXX_VISIBILITY_PRESET default)
target_include_directories(fake_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fake_cuda PUBLIC stfs_cuda_headers PRIVATE Threads::Threads)

add_executable(ioctl-example ${PROJECT_SOURCE_DIR}/src/ioctl/example.c)
target_link_libraries(ioctl-example PRIVATE fake_cuda)
set_target_properties(ioctl-example PROPERTIES C_STANDARD 99)
