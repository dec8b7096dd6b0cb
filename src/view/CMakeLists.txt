stfs_library(view stfs_io stfs_tensor)
