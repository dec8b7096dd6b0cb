// All fuzzers are one program, which builds in a fraction of the time. $STFS_FUZZER chooses one.
#include "base/environment.h"
#include "fuzz/fuzzer.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto fuzz = stfs::test::fuzzers().at(stfs::environment("STFS_FUZZER"));
  try {
    fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const stfs::Error& error) {
    stfs::test::require(error.code() != 0);
  }
  return 0;
}
