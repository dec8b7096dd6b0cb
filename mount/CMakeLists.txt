stfs_library(mount stfs_options stfs_gpu_service PkgConfig::fuse SUBFOLDERS dispatch operations)
target_include_directories(stfs_mount PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(stfs_mount PUBLIC FUSE_USE_VERSION=312)

stfs_program(mount.safetensors main.cpp stfs_mount)
