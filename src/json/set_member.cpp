#include "json/set_member.h"

#include <rapidjson/reader.h>

#include <algorithm>
#include <vector>

#include "base/limits.h"
#include "json/writer.h"

namespace stfs::json {
namespace {

// Finds where a member's value lies. As in Python, the last of a repeated key counts.
class MemberFinder : public rapidjson::BaseReaderHandler<Utf8, MemberFinder> {
 public:
  MemberFinder(const std::string& text, Keys wanted) : text_(text), wanted_(wanted) {}

  // The value's first position and its end.
  std::optional<std::pair<size_t, size_t>> run() {
    constexpr unsigned flags =
        rapidjson::kParseNanAndInfFlag | rapidjson::kParseNumbersAsStringsFlag;
    return Parser().Parse<flags>(input_, *this).IsError() ? std::nullopt : found_;
  }

  bool StartObject() { return StartArray(); }
  bool EndObject(rapidjson::SizeType members) { return EndArray(members); }
  bool StartArray() {
    keys_.emplace_back();
    return keys_.size() <= max_nesting;
  }
  bool EndArray(rapidjson::SizeType /*elements*/) {
    keys_.pop_back();
    return Default();
  }
  bool Key(const char* key, rapidjson::SizeType length, bool /*copy*/) {
    keys_.back().assign(key, length);
    if (std::ranges::equal(keys_, wanted_))
      start_ = text_.find_first_not_of(" \t\r\n:", input_.Tell());
    return true;
  }
  // At the end of every value.
  bool Default() {
    if (std::ranges::equal(keys_, wanted_)) found_.emplace(start_, input_.Tell());
    return true;
  }

 private:
  const std::string& text_;
  Keys wanted_;
  rapidjson::MemoryStream input_{text_.data(), text_.size()};
  std::vector<std::string> keys_;
  size_t start_ = 0;
  std::optional<std::pair<size_t, size_t>> found_;
};

}  // namespace

std::string with_member(std::string text, Keys keys, std::string_view value) {
  if (const auto old = MemberFinder(text, keys).run())
    return text.replace(old->first, old->second - old->first, value);
  const auto object = MemberFinder(text, keys.first(keys.size() - 1)).run();
  if (!object) return text;
  const std::string member = CompactWriter().value(keys.back()).take().append(": ").append(value);
  return text.substr(0, object->first) + with_first_member(text.substr(object->first), member);
}

}  // namespace stfs::json
