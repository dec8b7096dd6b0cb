stfs_library(base fmt::fmt Threads::Threads OpenSSL::Crypto PkgConfig::utf8proc PkgConfig::xxhash)
target_include_directories(stfs_base PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(stfs_base PUBLIC OPENSSL_API_COMPAT=10101)
