#include "json/document.h"

#include <fmt/core.h>
#include <rapidjson/document.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>
#include <rapidjson/writer.h>

#include <clocale>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/unicode.h"
#include "json/encoding.h"
#include "json/rapidjson_adapters.h"

namespace stfs::json {
namespace {

using namespace rapidjson;

// Stops the parser before deep nesting can exhaust the stack.
struct DepthLimit : BaseReaderHandler<UTF8<>, DepthLimit> {
  bool StartObject() { return ++depth <= max_nesting; }
  bool StartArray() { return StartObject(); }
  bool EndObject(SizeType /*members*/) { return depth-- > 0; }
  bool EndArray(SizeType elements) { return EndObject(elements); }

  size_t depth = 0;
};

// Converts numbers itself, because RapidJSON 1.1.0 gets some wrong, such as 0e66 and 1e-325.
struct Tree : rapidjson::Document {
  bool RawNumber(const char* text, SizeType size, bool /*copy*/) {
    if (const auto integer = parse_integer<int64_t>({text, size})) return Int64(*integer);
    if (const auto integer = parse_integer<uint64_t>({text, size})) return Uint64(*integer);
    // A program that links our library may have chosen a decimal comma.
    static const auto plain = newlocale(LC_ALL_MASK, "C", nullptr);
    char* end = nullptr;
    return Double(strtod_l(text, &end, plain)) && end == text + size;
  }
};

}  // namespace

bool Node::has_value() const {
  return exists() && !value_->IsNull();
}

bool Node::is_object() const {
  return exists() && value_->IsObject();
}

std::string_view Node::string() const {
  if (!exists() || !value_->IsString()) return {};
  return {value_->GetString(), value_->GetStringLength()};
}

std::optional<bool> Node::boolean() const {
  return exists() && value_->IsBool() ? std::optional(value_->GetBool()) : std::nullopt;
}

std::optional<double> Node::number() const {
  return exists() && value_->IsNumber() ? std::optional(value_->GetDouble()) : std::nullopt;
}

std::optional<int64_t> Node::integer() const {
  const double value = number().value_or(NAN);
  const bool is_exact = std::abs(value) < 0x1p53 && value == std::floor(value);
  return is_exact ? std::optional(static_cast<int64_t>(value)) : std::nullopt;
}

std::string Node::text() const {
  StringBuffer buffer;
  Writer<StringBuffer, UTF8<>, UTF8<>, CrtAllocator, kWriteNanAndInfFlag> writer(buffer);
  if (exists()) value_->Accept(writer);
  return {buffer.GetString(), buffer.GetSize()};
}

std::vector<Node> Node::items() const {
  std::vector<Node> all;
  if (!exists() || !value_->IsArray()) return all;
  for (const Value& item : value_->GetArray()) all.emplace_back(&item);
  return all;
}

std::vector<std::pair<std::string_view, Node>> Node::members() const {
  std::vector<std::pair<std::string_view, Node>> all;
  if (!is_object()) return all;
  for (const auto& [key, value] : value_->GetObject())
    all.emplace_back(Node(&key).string(), Node(&value));
  return all;
}

Node Node::operator[](std::string_view key) const {
  Node found;
  if (!is_object()) return found;
  for (const auto& [name, value] : value_->GetObject()) {
    if (Node(&name).string() == key) found = Node(&value);
  }
  return found;
}

Document::Document(std::string bytes, std::string_view what) {
  const std::string text = to_utf8(std::move(bytes));
  const auto parsed = std::make_shared<Tree>();
  const auto parse = [&](auto& /*document*/) {
    // The iterative parser bears any nesting, but what walks the result does not.
    constexpr auto flags = kParseIterativeFlag | kParseNanAndInfFlag | kParseNumbersAsStringsFlag;
    MemoryStream stored(text.data(), text.size());
    EncodedInputStream<UTF8<>, MemoryStream> input(stored);
    const ParseResult result = Parser().Parse<flags>(input, *parsed);
    if (result.IsError())
      fail_damaged("{} is not valid JSON ({})", what, describe_syntax_error(text, result));
    return true;
  };
  parsed->Populate(parse);
  DepthLimit limit;
  if (!parsed->Accept(limit))
    fail_damaged("{} is nested deeper than the limit of {}", what, max_nesting);
  top_ = parsed;
}

std::string place_after(std::string_view before) {
  size_t column = 1;
  for (auto line = after_last('\n', before); !line.empty(); take_character(line)) {
    ++column;
  }
  return fmt::format("line {}, column {}", 1 + std::ranges::count(before, '\n'), column);
}

std::string describe_syntax_error(std::string_view text, ParseResult error) {
  std::string_view problem = GetParseError_En(error.Code());
  if (problem.ends_with('.')) problem.remove_suffix(1);
  return fmt::format("{}: {}", place_after(text.substr(0, error.Offset())), problem);
}

std::optional<std::string> find_syntax_error(std::string_view text) {
  MemoryStream input(text.data(), text.size());
  DepthLimit handler;
  ParseResult result =
      Parser().Parse<kParseValidateEncodingFlag | kParseNumbersAsStringsFlag>(input, handler);
  // RapidJSON takes a zero byte for the end of the text.
  if (!result.IsError() && input.Tell() < text.size()) {
    result.Set(kParseErrorDocumentRootNotSingular, input.Tell());
  }
  if (!result.IsError() || result.Code() == kParseErrorTermination) return std::nullopt;
  return describe_syntax_error(text, result);
}

}  // namespace stfs::json
