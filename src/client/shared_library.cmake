# Makes libsafetensors_fs.so, for the project and for the wheel. It is loaded into other people's
# programs, so it has its own build of the little that it uses, and needs only the C library.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH src)
file(GLOB sources CONFIGURE_DEPENDS
  ${src}/client/*.cpp ${src}/client/cuda/*.cpp ${src}/gpu/*.cpp ${src}/gpu/cuda/*.cpp)

find_library(STFS_STATIC_UTF8PROC libutf8proc.a REQUIRED)

add_library(safetensors_fs SHARED ${sources}
  ${src}/base/cpu_quota.cpp ${src}/base/error.cpp ${src}/base/parallel.cpp
  ${src}/base/text.cpp ${src}/base/unicode.cpp)
target_compile_features(safetensors_fs PRIVATE cxx_std_20)
target_include_directories(safetensors_fs PRIVATE ${src} ${src}/ioctl)
target_link_libraries(safetensors_fs PRIVATE
  stfs_cuda_headers fmt::fmt-header-only ${STFS_STATIC_UTF8PROC} Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(safetensors_fs PRIVATE -static-libstdc++
  LINKER:--no-undefined LINKER:--version-script=${src}/client/exports.map)
