stfs_library(catalog stfs_discover PkgConfig::pcre2 SUBFOLDERS adapters edits loose quantised)
