stfs_library(runtime stfs_base)
