stfs_library(tree stfs_export stfs_render SUBFOLDERS generated)
