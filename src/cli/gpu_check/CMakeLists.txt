stfs_library(gpu_check stfs_base CLI11::CLI11)
