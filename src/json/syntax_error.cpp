#include "json/syntax_error.h"

#include <fmt/core.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include "base/limits.h"
#include "base/unicode.h"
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

}  // namespace

std::string place_after(std::string_view before) {
  size_t column = 1;
  for (auto line = before.substr(before.rfind('\n') + 1); !line.empty(); take_character(line)) {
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
      GenericReader<UTF8<>, UTF8<>, ThrowingAllocator>().Parse<kParseValidateEncodingFlag>(input,
                                                                                           handler);
  // RapidJSON takes a zero byte for the end of the text.
  if (!result.IsError() && input.Tell() < text.size()) {
    result.Set(kParseErrorDocumentRootNotSingular, input.Tell());
  }
  if (!result.IsError() || result.Code() == kParseErrorTermination) return std::nullopt;
  return describe_syntax_error(text, result);
}

}  // namespace stfs::json
