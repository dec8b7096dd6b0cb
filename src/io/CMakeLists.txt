stfs_library(io stfs_json stfs_runtime ZLIB::ZLIB SUBFOLDERS local)
add_subdirectory(remote)
