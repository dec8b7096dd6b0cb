// A small JSON text, such as a model's config, held whole so that it can be asked in any order.
#pragma once

#include <rapidjson/error/error.h>
#include <rapidjson/fwd.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stfs::json {

// A value in a Document. Each accessor may be used on any kind, and gives something empty on the
// wrong one, so `config["a"]["b"].string()` needs no checks on the way.
class Node {
 public:
  explicit Node(const rapidjson::Value* value = nullptr) : value_(value) {}

  bool exists() const { return value_ != nullptr; }
  bool has_value() const;  // It exists, and is not null.
  bool is_object() const;

  std::string_view string() const;
  std::optional<bool> boolean() const;
  std::optional<int64_t> integer() const;  // Also of a number such as 4.0.
  std::optional<double> number() const;
  std::string text() const;  // As compact JSON.
  std::vector<Node> items() const;
  std::vector<std::pair<std::string_view, Node>> members() const;

  // It looks through all members. As in Python, the last of a repeated key counts.
  Node operator[](std::string_view key) const;

  Node or_else(Node other) const { return has_value() ? *this : other; }
  bool is(Node other) const { return value_ == other.value_; }  // The same node, not an equal one.

 private:
  const rapidjson::Value* value_;
};

class Document {
 public:
  // Takes any encoding, and Python's NaN and Infinity. Other text throws Damage, as "WHAT is
  // not valid JSON".
  Document(std::string bytes, std::string_view what);

  Node top() const { return Node(top_.get()); }

 private:
  std::shared_ptr<const rapidjson::Value> top_;
};

// These tell a person where a JSON text goes wrong, which simdjson does not.
//
// Such as "line 77, column 3", for what follows this start of a text. Columns count characters.
std::string place_after(std::string_view before);

// Such as "line 77, column 3: Missing a name for object member".
std::string describe_syntax_error(std::string_view text, rapidjson::ParseResult error);
std::optional<std::string> find_syntax_error(std::string_view text);

}  // namespace stfs::json
