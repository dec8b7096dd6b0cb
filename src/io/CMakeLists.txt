stfs_library(io stfs_runtime ZLIB::ZLIB SUBFOLDERS local)
