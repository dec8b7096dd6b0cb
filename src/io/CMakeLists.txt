stfs_library(io stfs_base ZLIB::ZLIB SUBFOLDERS local)
