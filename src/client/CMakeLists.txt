include(../gpu/find_cuda.cmake)
include(CMakePackageConfigHelpers)

stfs_library(client stfs_gpu)
target_include_directories(stfs_client PUBLIC ../ioctl)

if(NOT TARGET stfs_cuda_headers)
  return()
endif()
add_subdirectory(cuda)

include(shared_library.cmake)
set_target_properties(safetensors_fs PROPERTIES
  VERSION 1.0.0 SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(safetensors_fs INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Python loads it, and has no sanitizer's runtime. gpu-check runs the same code under them.
if(STFS_SANITIZE)
  target_compile_options(safetensors_fs PRIVATE -fno-sanitize=all)
  target_link_options(safetensors_fs PRIVATE -fno-sanitize=all)
endif()

# With this folder on PYTHONPATH, the Python module works without being installed.
set(package ${PROJECT_BINARY_DIR}/python/safetensors_fs)
file(GLOB modules CONFIGURE_DEPENDS safetensors_fs/*.py safetensors_fs/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(file ${modules} ${PROJECT_BINARY_DIR}/libsafetensors_fs.so)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/safetensors_fs)
set(pkgconfig_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pkgconfig_to_include ${pkgconfig_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(safetensors_fs.pc.in safetensors_fs.pc @ONLY)
write_basic_package_version_file(safetensors_fs-config-version.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS safetensors_fs EXPORT safetensors_fs)
install(FILES safetensors_fs.h TYPE INCLUDE)
install(EXPORT safetensors_fs NAMESPACE safetensors_fs:: FILE safetensors_fs-targets.cmake
  DESTINATION ${cmake_folder})
install(FILES safetensors_fs-config.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/safetensors_fs-config-version.cmake
  DESTINATION ${cmake_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/safetensors_fs.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
