stfs_library(render stfs_format stfs_measure SUBFOLDERS figure)
