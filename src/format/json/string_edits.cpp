#include "format/json/string_edits.h"

#include <rapidjson/reader.h>

#include <vector>

#include "format/json/rapidjson_adapters.h"
#include "format/limits.h"

namespace stfs::json {
namespace {

using namespace rapidjson;

// RapidJSON calls these just after each token, so a member's value lies between two positions.
class Editor : public BaseReaderHandler<UTF8<>, Editor> {
 public:
  Editor(std::string_view text, Replacer replace) : text_(text), replace_(replace) {}

  std::optional<std::string> run() {
    const ParseResult result =
        GenericReader<UTF8<>, UTF8<>, ThrowingAllocator>()
            .Parse<kParseNanAndInfFlag | kParseNumbersAsStringsFlag>(input_, *this);
    return result.IsError() ? std::nullopt : std::optional(edited_.append(text_.substr(copied_)));
  }

  bool StartObject() { return StartArray(); }
  bool EndObject(SizeType members) { return EndArray(members); }
  bool StartArray() {
    keys_.emplace_back();
    key_end_.reset();
    return keys_.size() <= max_nesting;
  }
  bool EndArray(SizeType /*elements*/) {
    keys_.pop_back();
    key_end_.reset();
    return true;
  }

  bool Key(const char* key, SizeType length, bool /*copy*/) {
    keys_.back().assign(key, length);
    key_end_ = input_.Tell();
    return true;
  }
  bool String(const char* value, SizeType length, bool /*copy*/) {
    return offer(std::string_view(value, length));
  }
  bool Null() { return offer(std::nullopt); }
  bool RawNumber(const char* /*digits*/, SizeType /*length*/, bool /*copy*/) { return Default(); }

 private:
  bool offer(std::optional<std::string_view> value) {
    if (!key_end_) return true;  // It is an element of an array.
    if (const std::optional<std::string> replacement = replace_(keys_, value)) {
      const size_t start = text_.find_first_not_of(" \t\r\n:", *key_end_);
      edited_.append(text_.substr(copied_, start - copied_)).append(*replacement);
      copied_ = input_.Tell();
    }
    return true;
  }

  std::string_view text_;
  Replacer replace_;
  MemoryStream input_{text_.data(), text_.size()};
  std::vector<std::string> keys_;
  std::optional<size_t> key_end_;
  std::string edited_;
  size_t copied_ = 0;
};

}  // namespace

std::string replace_strings(const std::string& text, Replacer replace) {
  return Editor(text, replace).run().value_or(text);
}

}  // namespace stfs::json
