// The JSON of `check` and `diff`: one object, whose arrays stream out with an item on each line.
#pragma once

#include <span>
#include <string>

#include "cli/terminal/output.h"
#include "tree/hierarchy.h"

namespace stfs {

// Values and items are JSON already. Keys need no escaping.
class JsonWriter {
 public:
  explicit JsonWriter(Output& out) : out_(out) {}

  void field(std::string_view key, std::string_view value);
  void strings(std::string_view key, std::span<const std::string> texts);

  void begin_array(std::string_view key);
  void item(std::string_view value);
  void end_array();

  void end();

 private:
  Output& out_;
  bool has_fields_ = false;
  bool has_items_ = false;
};

// The members "path" and "name", as in `tensors.json`.
std::string json_names(const Catalog& catalog, const Hierarchy& hierarchy, uint32_t tensor);

// With every digit that it has; `null` for NaN. It is not infinite.
std::string json_number(long double value);

}  // namespace stfs
