stfs_library(tensor stfs_base PkgConfig::highway ${CMAKE_DL_LIBS} SUBFOLDERS kernels)
# The kernels hand unaligned bytes of any type to Highway's loads and stores as typed pointers.
target_compile_options(stfs_tensor PRIVATE -fno-strict-aliasing -fno-sanitize=alignment)
# Each instruction set is another pass of the compiler, and processors with only this one are gone.
target_compile_definitions(stfs_tensor PUBLIC HWY_DISABLED_TARGETS=HWY_SSSE3)
# A fused multiply-add rounds once, so values would differ from one processor to another.
set_source_files_properties(kernels/blocks.cpp kernels/dequantise.cpp kernels/fold.cpp
  kernels/one_pass.cpp kernels/sum.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
