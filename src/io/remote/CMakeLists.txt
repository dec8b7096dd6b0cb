# libcurl is loaded on first use, so only its headers are needed here.
stfs_library(remote stfs_io ${CMAKE_DL_LIBS} SUBFOLDERS http hub)
target_include_directories(stfs_remote PRIVATE ${CURL_INCLUDE_DIRS})
