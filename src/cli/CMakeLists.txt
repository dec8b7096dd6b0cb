add_subdirectory(gpu_check)
stfs_program(safetensors-fs main.cpp stfs_gpu_check)
