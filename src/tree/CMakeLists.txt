stfs_library(tree stfs_format stfs_render)
