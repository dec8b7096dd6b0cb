stfs_library(render stfs_format ZLIB::ZLIB SUBFOLDERS figure)
