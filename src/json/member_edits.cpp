#include "json/member_edits.h"

#include <rapidjson/reader.h>

#include <vector>

#include "base/limits.h"
#include "json/rapidjson_adapters.h"

namespace stfs::json {
namespace {

using namespace rapidjson;

constexpr std::string_view blanks = " \t\r\n";

// RapidJSON calls these just after each token, so a member's value lies between two positions.
class Editor : public BaseReaderHandler<UTF8<>, Editor> {
 public:
  Editor(std::string_view text, const MemberEdits& edits) : text_(text), edits_(edits) {}

  std::optional<std::string> run() {
    const ParseResult result =
        Parser().Parse<kParseNanAndInfFlag | kParseNumbersAsStringsFlag>(input_, *this);
    return result.IsError() ? std::nullopt : std::optional(edited_.append(text_.substr(copied_)));
  }

  bool StartObject() { return StartArray(); }
  bool EndObject(SizeType members) { return EndArray(members); }
  bool StartArray() {
    keys_.emplace_back();
    key_end_.reset();
    member_start_ = input_.Tell();
    return keys_.size() <= max_nesting;
  }
  bool EndArray(SizeType /*elements*/) {
    keys_.pop_back();
    return Default();
  }

  bool Key(const char* key, SizeType length, bool /*copy*/) {
    keys_.back().assign(key, length);
    key_end_ = input_.Tell();
    if (!removing_at_depth_ && edits_.removes(keys_)) start_removing();
    return true;
  }
  bool String(const char* value, SizeType length, bool /*copy*/) {
    return offer(std::string_view(value, length));
  }
  bool Null() { return offer(std::nullopt); }
  bool RawNumber(const char* /*digits*/, SizeType /*length*/, bool /*copy*/) { return Default(); }

  // At the end of every value.
  bool Default() {
    key_end_.reset();
    member_start_ = input_.Tell();
    if (removing_at_depth_ == keys_.size()) finish_removing();
    return true;
  }

 private:
  void copy_up_to(size_t end) {
    if (end > copied_) edited_.append(text_.substr(copied_, end - copied_));
    copied_ = std::max(copied_, end);
  }

  void start_removing() {
    copy_up_to(member_start_);
    removing_at_depth_ = keys_.size();
  }

  // A member goes with the comma before it; the first one, with the comma after it.
  void finish_removing() {
    removing_at_depth_.reset();
    copied_ = input_.Tell();
    const size_t next = text_.find_first_not_of(blanks, copied_);
    if (edited_.ends_with('{') && next != text_.npos && text_[next] == ',') copied_ = next + 1;
  }

  bool offer(std::optional<std::string_view> value) {
    if (!key_end_ || removing_at_depth_) return Default();  // An array's elements have no key.
    if (const std::optional<std::string> replacement = edits_.replace(keys_, value)) {
      copy_up_to(text_.find_first_not_of(" \t\r\n:", *key_end_));
      edited_.append(*replacement);
      copied_ = input_.Tell();
    }
    return Default();
  }

  std::string_view text_;
  const MemberEdits& edits_;
  MemoryStream input_{text_.data(), text_.size()};
  std::vector<std::string> keys_;
  std::optional<size_t> key_end_;
  size_t member_start_ = 0;  // After the brace or the value that came last.
  std::optional<size_t> removing_at_depth_;
  std::string edited_;
  size_t copied_ = 0;
};

}  // namespace

std::optional<std::string> edit_members(const std::string& text, const MemberEdits& edits) {
  return Editor(text, edits).run();
}

std::string with_first_member(std::string text, std::string_view member) {
  const size_t brace = text.find_first_not_of(blanks);
  if (brace == text.npos || text[brace] != '{') return text;
  const size_t next = text.find_first_not_of(blanks, brace + 1);
  if (next == text.npos) return text;
  const std::string indent = text.substr(brace + 1, next - brace - 1);
  return text.insert(brace + 1, indent + std::string(member) + (text[next] == '}' ? "" : ","));
}

}  // namespace stfs::json
