add_subdirectory(gpu_check)
stfs_library(cli stfs_tree)
stfs_program(safetensors-fs main.cpp stfs_cli stfs_gpu_check CLI11::CLI11)
