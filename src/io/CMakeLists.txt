# Only zlib can inflate a piece at a time, but libdeflate's checksums are several times as fast.
stfs_library(io stfs_json stfs_runtime ZLIB::ZLIB PkgConfig::deflate SUBFOLDERS local)
add_subdirectory(remote)
