stfs_library(format stfs_view simdjson::simdjson ZLIB::ZLIB SUBFOLDERS *)
