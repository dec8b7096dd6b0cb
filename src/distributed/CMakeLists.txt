stfs_library(distributed stfs_format)
