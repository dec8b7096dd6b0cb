stfs_library(format stfs_view SUBFOLDERS *)
