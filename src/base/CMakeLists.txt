stfs_library(base fmt::fmt Threads::Threads OpenSSL::Crypto PkgConfig::xxhash)
target_include_directories(stfs_base PUBLIC ${PROJECT_SOURCE_DIR}/src)
