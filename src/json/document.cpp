#include "json/document.h"

#include <rapidjson/document.h>

#include <cmath>

#include "base/error.h"
#include "json/encoding.h"
#include "json/syntax_error.h"

namespace stfs::json {

using namespace rapidjson;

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
  const auto parsed = std::make_shared<rapidjson::Document>();
  // The iterative parser needs no limit on nesting.
  constexpr unsigned flags = kParseIterativeFlag | kParseNanAndInfFlag;
  if (parsed->Parse<flags>(text.data(), text.size()).HasParseError()) {
    fail_damaged("{} is not valid JSON ({})", what,
                 describe_syntax_error(text, {parsed->GetParseError(), parsed->GetErrorOffset()}));
  }
  top_ = parsed;
}

}  // namespace stfs::json
