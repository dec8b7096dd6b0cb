stfs_library(history stfs_catalog stfs_render)
