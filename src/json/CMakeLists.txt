stfs_library(json stfs_base simdjson::simdjson)
# The library chooses its kernel at run time. The header's own copies of them are never used.
foreach(processor HASWELL ICELAKE WESTMERE)
  target_compile_definitions(stfs_json PUBLIC SIMDJSON_IMPLEMENTATION_${processor}=0)
endforeach()
