// What the fuzzers share. An Error is the right answer to bad input; all else is a finding.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "content/content.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace stfs::test {

using Fuzz = void (*)(std::string_view input);

inline std::map<std::string, Fuzz>& fuzzers() {
  static std::map<std::string, Fuzz> by_name;
  return by_name;
}

// Each file NAME_fuzzer.cpp has one of these.
struct Registration {
  Registration(const char* name, Fuzz fuzz) { fuzzers().emplace(name, fuzz); }
};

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
