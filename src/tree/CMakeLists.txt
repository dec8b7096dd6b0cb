stfs_library(tree stfs_model stfs_render SUBFOLDERS generated)
