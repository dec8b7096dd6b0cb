stfs_library(render stfs_format ZLIB::ZLIB)
