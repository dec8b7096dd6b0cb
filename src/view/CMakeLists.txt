stfs_library(view stfs_content stfs_io stfs_tensor)
