// What the fuzzers share. An Error is the right answer to bad input; all else is a finding.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/error.h"
#include "content/content.h"

namespace stfs::test {

// Each fuzzer defines this.
void fuzz(std::string_view input);

inline void require(bool holds) {
  if (!holds) std::abort();
}

// Reads both ends of a content. Two reads that overlap must agree.
inline void read_ends(const Content& content) {
  const uint64_t length = std::min<uint64_t>(content.size(), 700);
  for (const uint64_t offset : {uint64_t{0}, content.size() - length}) {
    std::vector<std::byte> whole(length), rest(length - length / 3);
    content.read(offset, whole);
    content.read(offset + length / 3, rest);
    require(std::equal(rest.rbegin(), rest.rend(), whole.rbegin()));
  }
}

}  // namespace stfs::test

// NOLINTNEXTLINE(misc-definitions-in-headers): each fuzzer is a program of one file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    stfs::test::fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const stfs::Error& error) {
    stfs::test::require(error.code() != 0);
  }
  return 0;
}
