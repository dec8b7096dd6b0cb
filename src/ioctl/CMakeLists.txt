# The header is for programs in any dialect, on any ABI, so the strictest C must accept it.
if(STFS_TESTS)
  file(CONFIGURE OUTPUT header_check.c CONTENT "#include \"safetensors_fs_ioctl.h\"\n")
  add_library(stfs_ioctl_header_check OBJECT ${CMAKE_CURRENT_BINARY_DIR}/header_check.c)
  target_include_directories(stfs_ioctl_header_check PRIVATE .)
  target_compile_options(stfs_ioctl_header_check PRIVATE -std=c99 -pedantic -Wpadded -Werror)
endif()

install(FILES safetensors_fs_ioctl.h TYPE INCLUDE)
install(FILES example.c TYPE DOC RENAME ioctl-example.c)
