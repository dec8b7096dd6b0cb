stfs_library(render stfs_format stfs_measure ZLIB::ZLIB SUBFOLDERS figure)
