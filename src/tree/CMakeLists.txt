stfs_library(tree stfs_export stfs_history SUBFOLDERS generated)
