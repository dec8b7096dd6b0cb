stfs_library(json stfs_base simdjson::simdjson)
