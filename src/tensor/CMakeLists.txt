stfs_library(tensor stfs_base PkgConfig::highway ${CMAKE_DL_LIBS})
# The kernels hand unaligned bytes of any type to Highway's loads and stores as typed pointers.
target_compile_options(stfs_tensor PRIVATE -fno-strict-aliasing -fno-sanitize=alignment)
# A fused multiply-add rounds once, so values would differ from one processor to another.
target_compile_options(stfs_tensor PRIVATE -ffp-contract=off)
# Each instruction set is another pass of the compiler, and processors with only this one are gone.
target_compile_definitions(stfs_tensor PUBLIC HWY_DISABLED_TARGETS=HWY_SSSE3)

# Highway compiles a file once for each instruction set, by having it include itself. One such file
# holds all the kernels, since Highway's own headers take as long to compile as a kernel does.
file(GLOB kernels CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src kernels/*.cpp)
list(TRANSFORM kernels REPLACE "(.+)" "#include \"\\1\"")
list(JOIN kernels "\n" kernels)
set(unit ${CMAKE_CURRENT_BINARY_DIR}/UnifiedSource_kernels.cxx)
file(CONFIGURE OUTPUT ${unit} CONTENT [[
#define HWY_TARGET_INCLUDE "UnifiedSource_kernels.cxx"
#include <hwy/foreach_target.h>
@kernels@
]])
target_sources(stfs_tensor PRIVATE ${unit})
target_include_directories(stfs_tensor PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
