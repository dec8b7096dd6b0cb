// What RapidJSON's templates need in order to work with our strings and our errors.
#pragma once

#include <rapidjson/fwd.h>

#include <algorithm>
#include <string>

namespace stfs::json {

struct StringOutput {
  using Ch = char;
  void Put(char c) { text += c; }
  void Flush() {}

  std::string text;
};

// RapidJSON never checks for a null pointer, so running out of memory has to throw.
struct ThrowingAllocator {
  static constexpr bool kNeedFree = true;

  static void* Realloc(void* old, size_t old_size, size_t size) {
    char* const fresh = new char[size];
    std::copy_n(static_cast<const char*>(old), std::min(old_size, size), fresh);
    Free(old);
    return fresh;
  }
  static void Free(void* block) { delete[] static_cast<char*>(block); }
};

using Utf8 = rapidjson::UTF8<char>;
using Parser = rapidjson::GenericReader<Utf8, Utf8, ThrowingAllocator>;

}  // namespace stfs::json
