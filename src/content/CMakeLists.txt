stfs_library(content stfs_base)
