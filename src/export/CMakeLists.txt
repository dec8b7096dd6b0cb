stfs_library(export stfs_catalog)
