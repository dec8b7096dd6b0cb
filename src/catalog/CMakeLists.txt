stfs_library(catalog stfs_discover PkgConfig::pcre2 SUBFOLDERS edits loose quantised)
