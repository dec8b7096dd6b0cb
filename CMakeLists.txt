cmake_minimum_required(VERSION 3.22)
project(safetensors-fs VERSION 0.3.0 LANGUAGES NONE)

option(STFS_WERROR "Treat warnings as errors" OFF)
option(STFS_TESTS "Build the tests and their helpers" ON)
option(STFS_UNITY "Compile the files of each library as one" ON)
set(STFS_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_FILE_OFFSET_BITS=64 STFS_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(STFS_WERROR)
  add_compile_options(-Werror)
endif()
if(STFS_SANITIZE)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  # Compiling takes longer than the tests do, and -O1 would take half as long again.
  add_compile_options(-fsanitize=${STFS_SANITIZE} -fno-sanitize-recover=all -Og -g1)
  add_link_options(-fsanitize=${STFS_SANITIZE})
  set(ignorelist ${PROJECT_SOURCE_DIR}/tests/fuzz/sanitizer_ignorelist.txt)
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fsanitize-ignorelist=${ignorelist}>)
endif()

include(src/dependencies.cmake)
include(GNUInstallDirs)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# stfs_library(NAME LIBRARY... [SUBFOLDERS GLOB...]) makes the source files of the current folder,
# and of those subfolders, into the library stfs_NAME.
function(stfs_library name)
  cmake_parse_arguments(arg "" "" SUBFOLDERS ${ARGN})
  list(TRANSFORM arg_SUBFOLDERS APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${arg_SUBFOLDERS})
  list(FILTER sources EXCLUDE REGEX "main\\.cpp$")
  add_library(stfs_${name} STATIC ${sources})
  target_link_libraries(stfs_${name} PUBLIC ${arg_UNPARSED_ARGUMENTS})
  set_property(GLOBAL APPEND PROPERTY stfs_libraries stfs_${name})
endfunction()

# Makes a program in the top of the build folder.
function(stfs_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

# Adds each folder directly below `parent` that has a CMakeLists.txt.
function(stfs_add_folders parent)
  file(GLOB lists CONFIGURE_DEPENDS ${parent}/*/CMakeLists.txt)
  foreach(list ${lists})
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

stfs_add_folders(${PROJECT_SOURCE_DIR}/src)
add_subdirectory(mount)
add_subdirectory(mount/doc)

# mount(8) runs mount.TYPE, and the mount table gives the type as fuse.safetensors.
file(CREATE_LINK mount.safetensors ${PROJECT_BINARY_DIR}/mount.fuse.safetensors SYMBOLIC)
install(TARGETS mount.safetensors DESTINATION ${CMAKE_INSTALL_SBINDIR})
install(FILES ${PROJECT_BINARY_DIR}/mount.fuse.safetensors DESTINATION ${CMAKE_INSTALL_SBINDIR})

if(STFS_TESTS)
  stfs_add_folders(${PROJECT_SOURCE_DIR}/tests)
endif()

# Only these libraries loop over a tensor's bytes or a header's text. The others run about as fast
# with -O1, and compile in three quarters of the time.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT STFS_SANITIZE)
  get_property(cold GLOBAL PROPERTY stfs_libraries)
  list(FILTER cold EXCLUDE REGEX "^stfs_(base|content|json|measure|render|tensor|view)$")
  foreach(target ${cold} safetensors-fs)
    target_compile_options(${target} PRIVATE -O1)
  endforeach()
endif()

# Most of a file's build time goes to the standard library's templates, which a library's files can
# share. clang-tidy's analyser looks into included files only from one named UnifiedSource.
function(stfs_unify_targets folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    foreach(source ${sources})
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
      set_source_files_properties(${source} DIRECTORY ${folder} PROPERTIES UNITY_GROUP UnifiedSource)
    endforeach()
  endforeach()
  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder ${subfolders})
    stfs_unify_targets(${subfolder})
  endforeach()
endfunction()

if(STFS_UNITY)
  stfs_unify_targets(${PROJECT_SOURCE_DIR})
endif()
