stfs_library(render stfs_view ZLIB::ZLIB)
