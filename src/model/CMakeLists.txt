stfs_library(model stfs_remote PkgConfig::pcre2 SUBFOLDERS edits loose quantised)
