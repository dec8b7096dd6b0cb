#include "format/npy/header.h"

#include <charconv>
#include <set>

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"

namespace stfs {
namespace {

// NumPy itself refuses a header of over 10,000 bytes, unless it is told to trust the file.
constexpr uint64_t longest_header = 1 * MiB;

bool is_object_type(std::string_view type) {
  return type.starts_with("|O") || type == "O";
}

class DictParser {
 public:
  DictParser(std::string_view text, NpyHeader& header) : rest_(text), header_(header) {}

  void parse() {
    std::set<std::string_view> keys;
    expect("{");
    for_each_item("}", [&] {
      const std::string_view key = take_string();
      expect(":");
      if (!keys.insert(key).second) malformed("each key once");
      parse_value(key);
    });
    if (keys.size() != 3) malformed("descr, fortran_order and shape");
    if (!trim(rest_).empty()) malformed("the end");
  }

 private:
  void parse_value(std::string_view key) {
    if (key == "descr") {
      accept("[") ? skip_fields() : take_type();
    } else if (key == "fortran_order") {
      header_.is_column_major = accept("True");
      if (!header_.is_column_major) expect("False");
    } else if (key == "shape") {
      expect("(");
      for_each_item(")", [&] { header_.shape.push_back(take_length()); });
    } else {
      malformed("descr, fortran_order or shape");
    }
  }

  template <class Parse>
  void for_each_item(std::string_view end, Parse parse_item) {
    while (!accept(end)) {
      parse_item();
      if (!accept(",")) return expect(end);
    }
  }

  void take_type() {
    header_.type = take_string();
    header_.has_objects = is_object_type(header_.type);
  }

  void skip_fields() {
    for (size_t depth = 1; depth > 0;) {
      if (rest_.empty()) malformed("']'");
      if (rest_[0] == '\'' || rest_[0] == '"') {
        header_.has_objects |= take_string().starts_with("|O");
        continue;
      }
      if (rest_[0] == '[') ++depth;
      if (rest_[0] == ']') --depth;
      rest_.remove_prefix(1);
    }
  }

  std::string_view take_string() {
    accept("u");
    if (!rest_.starts_with('\'') && !rest_.starts_with('"')) malformed("a string");
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) malformed("a string that ends");
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  uint64_t take_length() {
    uint64_t length = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), length);
    if (error != std::errc() || length > max_size) malformed("an axis's length");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 marked long integers.
    return length;
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(quote(token));
  }

  [[noreturn]] void malformed(std::string_view expected) const {
    fail_damaged("has a malformed header: expected {}, found {}", expected,
                 trim(rest_).empty() ? "the end" : quote(trim(rest_.substr(0, 24))));
  }

  std::string_view rest_;
  NpyHeader& header_;
};

}  // namespace

NpyHeader read_npy_header(const Storage& storage, uint64_t offset, uint64_t size) {
  NpyHeader header;
  const auto take = [&](uint64_t length) {
    if (length > size - header.size) fail_damaged("is cut short inside its header");
    std::string text(length, '\0');
    storage.read(offset + header.size, mutable_bytes_of(text));
    header.size += length;
    return text;
  };
  const std::string start = take(npy_magic.size() + 2);
  if (!start.starts_with(npy_magic)) fail_damaged("is not a NumPy array");
  const uint8_t version = start[npy_magic.size()];
  if (version < 1 || version > 3)
    fail_damaged("is of .npy version {}, and only 1 to 3 are known", version);
  const uint32_t length =
      version == 1 ? load<uint16_t>(take(2).data()) : load<uint32_t>(take(4).data());
  if (length > longest_header)
    fail_damaged("claims a header of {} bytes, over the limit of 1 MiB", length);
  DictParser(take(length), header).parse();
  return header;
}

}  // namespace stfs
