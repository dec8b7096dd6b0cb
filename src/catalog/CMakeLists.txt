stfs_library(catalog stfs_discover PkgConfig::pcre2 SUBFOLDERS adapters config edits like loose quantised)
