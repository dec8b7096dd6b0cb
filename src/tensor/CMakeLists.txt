stfs_library(tensor stfs_base PkgConfig::highway ${CMAKE_DL_LIBS} SUBFOLDERS kernels)
# The kernels hand unaligned bytes of any type to Highway's loads and stores as typed pointers.
target_compile_options(stfs_tensor PRIVATE -fno-strict-aliasing -fno-sanitize=alignment)
# A fused multiply-add rounds once, so values would differ from one processor to another.
set_source_files_properties(kernels/blocks.cpp kernels/dequantise.cpp kernels/fold.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
