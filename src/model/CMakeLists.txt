stfs_library(model stfs_format)
