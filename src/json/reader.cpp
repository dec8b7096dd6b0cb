#include "json/reader.h"

#include <cerrno>

#include "base/error.h"
#include "base/limits.h"
#include "base/reserve.h"
#include "base/text.h"
#include "json/document.h"

namespace stfs::json {
namespace {

constexpr size_t padding = simdjson::SIMDJSON_PADDING;

// simdjson chooses its kernel at first use, and aborts if memory is short just then.
[[maybe_unused]] const std::string kernel_chosen_at_start =
    simdjson::get_active_implementation()->name();

void require(bool valid, simdjson::error_code otherwise) {
  if (!valid) throw simdjson::simdjson_error(otherwise);
}

std::string explain(const simdjson::simdjson_error& error, std::string_view text) {
  // This one message of simdjson's is addressed to programmers.
  if (error.error() == simdjson::SCALAR_DOCUMENT_AS_VALUE) {
    return place_after(text.substr(0, text.find_first_not_of(" \t\r\n"))) +
           ": it should start with { or [";
  }
  return find_syntax_error(text).value_or(error.what());
}

}  // namespace

std::string padded_text(size_t length) {
  std::string text;
  reserve_in_huge_pages(text, length + padding);
  text.resize(length + padding);
  text.resize(length);
  return text;
}

void parse(std::string& text, std::string_view path, std::string_view what,
           FunctionRef<void(Value)> read) {
  text.reserve(text.size() + padding);
  simdjson::ondemand::parser parser;
  // simdjson does not check that it got its buffer for strings, so only malloc's errno tells.
  errno = 0;
  if (parser.allocate(text.size()) != simdjson::SUCCESS || errno == ENOMEM) throw std::bad_alloc();
  try {
    simdjson::ondemand::document document =
        parser.iterate(text.data(), text.size(), text.capacity());
    read(document.get_value());
    require(document.current_location().error() != simdjson::SUCCESS, simdjson::TRAILING_CONTENT);
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
    fail_damaged("{}: its {} is not valid JSON ({}); download or save it again", path, what,
                 explain(error, text));
  }
}

void skip(Value value, std::string_view path, size_t depth) {
  switch (value.type()) {
    case Type::object:
      check_nesting(path, depth + 1);
      return for_each_field(value, [&](std::string_view, Value v) { skip(v, path, depth + 1); });
    case Type::array:
      check_nesting(path, depth + 1);
      for (Value element : value.get_array()) skip(element, path, depth + 1);
      return;
    case Type::string: return require(!value.get_string().error(), simdjson::STRING_ERROR);
    case Type::number: return require(!value.get_double().error(), simdjson::NUMBER_ERROR);
    case Type::boolean: return require(!value.get_bool().error(), simdjson::TAPE_ERROR);
    default: return require(trim(value.raw_json_token()) == "null", simdjson::N_ATOM_ERROR);
  }
}

std::string describe(Value value, std::string_view path, size_t depth) {
  const Type type = value.type();
  std::string phrase = type == Type::object ? "an object"
                       : type == Type::array
                           ? "an array"
                           : std::string(trim(value.raw_json_token()).substr(0, 80));
  skip(value, path, depth);
  return phrase;
}

}  // namespace stfs::json
