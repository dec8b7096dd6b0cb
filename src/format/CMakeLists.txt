stfs_library(format stfs_io stfs_tensor simdjson::simdjson ZLIB::ZLIB)
