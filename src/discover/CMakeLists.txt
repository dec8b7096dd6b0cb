stfs_library(discover stfs_format stfs_remote)
