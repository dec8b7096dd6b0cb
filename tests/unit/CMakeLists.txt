find_package(GTest REQUIRED)
get_property(libraries GLOBAL PROPERTY stfs_libraries)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB support CONFIGURE_DEPENDS ../support/*.cpp)

add_executable(unit-tests ${sources} ${support})
target_include_directories(unit-tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(unit-tests PRIVATE ${libraries} GTest::gmock_main)
set_target_properties(unit-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
# Optimising GoogleTest's macros takes longer than running them.
target_compile_options(unit-tests PRIVATE -O0)
