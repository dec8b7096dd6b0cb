# What pip builds: the library alone, so it needs none of the daemon's dependencies.
cmake_minimum_required(VERSION 3.22)
project(safetensors_fs LANGUAGES CXX)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
include(../../gpu/find_cuda.cmake)
if(NOT TARGET stfs_cuda_headers)
  message(FATAL_ERROR "The module needs cuda.h to build. Set CUDA_HOME to a CUDA Toolkit.")
endif()

include(../shared_library.cmake)
install(TARGETS safetensors_fs DESTINATION safetensors_fs)
