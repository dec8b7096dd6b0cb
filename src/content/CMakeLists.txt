stfs_library(content stfs_runtime)
