include(../gpu/find_cuda.cmake)
include(CMakePackageConfigHelpers)

stfs_library(client stfs_gpu_service stfs_options)
target_include_directories(stfs_client PUBLIC ../ioctl)
add_subdirectory(gpu_check)

if(NOT TARGET stfs_cuda_headers)
  if(SKBUILD)
    message(FATAL_ERROR "The Python module needs cuda.h. Run: pip install nvidia-cuda-runtime-cu12")
  endif()
  return()
endif()
file(GLOB sources CONFIGURE_DEPENDS cuda/*.cpp)
target_sources(stfs_client PRIVATE ${sources})
target_link_libraries(stfs_client PUBLIC stfs_gpu_cuda)

# Python has no sanitizer's runtime to load the library with. gpu-check runs the same code.
if(STFS_SANITIZE)
  return()
endif()

# It is loaded into other people's programs, whose C++ runtime may be older than ours. Its signal
# handler and its threads must never be unloaded.
add_library(safetensors_fs SHARED api/safetensors_fs.cpp)
target_link_libraries(safetensors_fs PRIVATE stfs_client)
target_link_options(safetensors_fs PRIVATE -static-libstdc++
  LINKER:--no-undefined,--gc-sections,-z,nodelete,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
target_include_directories(safetensors_fs INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(safetensors_fs PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# pip takes what is installed as the component "wheel". A wheel can hold no links.
if(SKBUILD)
  install(TARGETS safetensors_fs DESTINATION safetensors_fs COMPONENT wheel)
  foreach(program safetensors-fs mount.safetensors)
    install(PROGRAMS $<TARGET_FILE:${program}> DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  endforeach()
  return()
endif()
set_target_properties(safetensors_fs PROPERTIES VERSION 1.1.0 SOVERSION 1)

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
