// Writes JSON through RapidJSON. Strings may hold any bytes, and the result is safe to print.
//
//   CompactWriter().begin_object().field("name", name).field("shape", shape).end_object().take()
#pragma once

#include <fmt/core.h>
#include <rapidjson/prettywriter.h>

#include <cmath>
#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "base/text.h"
#include "base/unicode.h"
#include "json/rapidjson_adapters.h"

namespace stfs::json {

// A value that is JSON already.
struct Raw {
  std::string text;
};

// With every digit that the number has; `null` for NaN. The number must not be infinite.
inline Raw exact_number(long double value) {
  if (std::isnan(value)) return {"null"};
  // Differences of 64-bit integers, and of the largest doubles, are more than a double holds.
  if (std::abs(value) > 0x1p53L) return {fmt::format("{:.0f}", value)};
  return {fmt::format("{}", static_cast<double>(value))};
}

template <class Layout>
class Writer {
 public:
  Writer() {
    if constexpr (requires { layout_.SetIndent(' ', 2); }) layout_.SetIndent(' ', 2);
  }

  Writer& begin_object() { return after(layout_.StartObject()); }
  Writer& end_object() { return after(layout_.EndObject()); }
  Writer& begin_array() { return after(layout_.StartArray()); }
  Writer& end_array() { return after(layout_.EndArray()); }
  Writer& key(std::string_view name) { return value(name); }

  template <class T>
  Writer& field(std::string_view name, const T& content) {
    return key(name).value(content);
  }

  Writer& value(std::string_view text) {
    const std::string valid = valid_utf8(text);
    return after(layout_.String(valid.data(), valid.size()));
  }
  Writer& value(const Raw& raw) {
    return after(layout_.RawValue(raw.text.data(), raw.text.size(), rapidjson::kObjectType));
  }
  // A shape or a position, which stays on one line.
  Writer& value(std::span<const uint64_t> numbers) { return value(Raw{bracketed(numbers)}); }
  Writer& value(std::same_as<bool> auto truth) { return after(layout_.Bool(truth)); }
  Writer& value(uint64_t number) { return after(layout_.Uint64(number)); }

  template <class T>
  Writer& value(const std::optional<T>& content) {
    return content ? value(*content) : after(layout_.Null());
  }

  // What was written since the last call, so that a long document can be streamed.
  std::string take() { return printable_lines(std::exchange(output_.text, {})); }
  Raw take_raw() { return {take()}; }

 private:
  // RapidJSON's calls fail only for infinite numbers and invalid text, which never reach it.
  Writer& after(bool /*succeeded*/) { return *this; }

  StringOutput output_;
  Layout layout_{output_};
};

using CompactWriter = Writer<rapidjson::Writer<StringOutput, Utf8, Utf8, ThrowingAllocator>>;
using IndentedWriter = Writer<rapidjson::PrettyWriter<StringOutput, Utf8, Utf8, ThrowingAllocator>>;

}  // namespace stfs::json
