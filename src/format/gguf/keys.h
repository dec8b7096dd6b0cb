// The fields and keys of a GGUF header.
//
// `Fields` reads the numbers and strings from front to back, in either byte order. Only parsing
// finds the header's end, so each length is checked against the file before it is used.
//
// A key's single value becomes text at once. Arrays, such as a vocabulary of 250,000 tokens, are
// passed over until someone asks for them.
#pragma once

#include <algorithm>
#include <array>
#include <map>

#include "format/weight_file.h"
#include "io/cursor.h"
#include "io/source.h"

namespace stfs::gguf {

inline constexpr std::string_view magic = "GGUF";

class Fields {
 public:
  // Reads the magic number, the version and both counts.
  explicit Fields(const Source& source);

  const std::string& path() const { return cursor_.storage().source().path(); }
  bool is_big_endian() const { return is_big_endian_; }
  uint64_t tensor_count() const { return tensor_count_; }
  uint64_t key_count() const { return key_count_; }
  uint64_t position() const { return cursor_.position(); }

  template <class T>
  T number() {
    auto bytes = cursor_.take<std::array<char, sizeof(T)>>();
    if (is_big_endian_) std::ranges::reverse(bytes);
    return std::bit_cast<T>(bytes);
  }

  // The text lasts until the next call.
  std::string_view string() { return cursor_.take(count_of("bytes of text", 1)); }

  // Reads a count of things, and fails unless the rest of the file can hold that many.
  uint64_t count_of(std::string_view things, uint64_t least_size) {
    const auto count = number<uint64_t>();
    if (count > room() / least_size) refuse_count(count, things, least_size);
    return count;
  }

  void skip(uint64_t count) { cursor_.skip(count); }

 private:
  uint64_t room() const { return end_ - std::min(end_, position()); }
  [[noreturn]] void refuse_count(uint64_t count, std::string_view things, uint64_t size) const;

  Cursor cursor_;
  uint64_t end_;  // Of the file, or of the longest header that is allowed.
  bool is_big_endian_ = false;
  uint64_t tensor_count_;
  uint64_t key_count_;
};

struct Keys {
  Metadata values;  // All but the arrays.
  // By tensor: ComfyUI stores some as [N/256,256], so that their rows are whole blocks.
  std::map<std::string, Shape, std::less<>> true_shapes;
};

Keys read_keys(Fields& fields, Findings& findings);

// Reads the header again, and gives each array as JSON text.
Metadata read_all_keys(const Source& source);

}  // namespace stfs::gguf
