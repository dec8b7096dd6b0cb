stfs_library(measure stfs_view)
