stfs_library(model stfs_format PkgConfig::pcre2 SUBFOLDERS edits loose quantised)
