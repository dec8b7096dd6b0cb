stfs_library(format stfs_view ZLIB::ZLIB SUBFOLDERS *)
