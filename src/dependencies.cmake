# Finds the compiler and the libraries. What is missing is named with the command that installs it.
set(missing "")

macro(require found package)
  if(NOT ${found})
    list(APPEND missing ${package})
  endif()
endmacro()

macro(stop_if_any_is_missing)
  if(missing)
    list(JOIN missing " " missing)
    message(FATAL_ERROR "Some build dependencies are missing. On Debian or Ubuntu, run:\n"
                        "  sudo apt-get install ${missing}")
  endif()
endmacro()

find_program(STFS_COMPILER NAMES ${CMAKE_CXX_COMPILER} $ENV{CXX} c++ g++ clang++)
find_package(PkgConfig QUIET)
require(STFS_COMPILER g++)
require(PKG_CONFIG_FOUND pkg-config)
stop_if_any_is_missing()
enable_language(C CXX)

# A packaged program that carried a shared libcrypto would force it on the system's libcurl.
find_library(OPENSSL_CRYPTO_LIBRARY NAMES libcrypto.a crypto)

find_package(Threads REQUIRED)
foreach(pair CLI11:libcli11-dev CURL:libcurl4-openssl-dev fmt:libfmt-dev OpenSSL:libssl-dev
             RapidJSON:rapidjson-dev simdjson:libsimdjson-dev ZLIB:zlib1g-dev)
  string(REGEX MATCH "(.*):(.*)" pair ${pair})
  set(name ${CMAKE_MATCH_1})
  set(package ${CMAKE_MATCH_2})
  find_package(${name} QUIET)
  require(${name}_FOUND ${package})
endforeach()

macro(require_module name module package)
  pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  require(${name}_FOUND ${package})
endmacro()

require_module(deflate libdeflate libdeflate-dev)
require_module(fuse fuse3>=3.14 libfuse3-dev)
require_module(highway libhwy libhwy-dev)
require_module(pcre2 libpcre2-8 libpcre2-dev)
require_module(utf8proc libutf8proc libutf8proc-dev)
require_module(xxhash libxxhash libxxhash-dev)
stop_if_any_is_missing()
