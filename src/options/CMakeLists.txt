stfs_library(options stfs_tree)
