#include "cli/commands/json_writer.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "base/text.h"

namespace stfs {

void JsonWriter::field(std::string_view key, std::string_view value) {
  out_.write(std::exchange(has_fields_, true) ? ",\n" : "{\n");
  out_.write_text(fmt::format(R"(  "{}": {})", key, value));
}

void JsonWriter::strings(std::string_view key, std::span<const std::string> texts) {
  begin_array(key);
  for (const std::string& text : texts) item(json_string(text));
  end_array();
}

void JsonWriter::begin_array(std::string_view key) {
  field(key, "[");
  has_items_ = false;
}

void JsonWriter::item(std::string_view value) {
  out_.write(std::exchange(has_items_, true) ? ",\n    " : "\n    ");
  out_.write_text(value);
}

void JsonWriter::end_array() {
  out_.write(has_items_ ? "\n  ]" : "]");
}

void JsonWriter::end() {
  out_.write("\n}\n");
}

std::string json_names(const Catalog& catalog, const Hierarchy& hierarchy, uint32_t tensor) {
  return fmt::format(R"("path":{},"name":{})", json_string(hierarchy.path_of_tensor(tensor)),
                     json_string(catalog.stored(tensor).name));
}

std::string json_number(long double value) {
  if (std::isnan(value)) return "null";
  // Differences of 64-bit integers, and of the largest doubles, are more than a double holds.
  if (std::abs(value) > 0x1p53L) return fmt::format("{:.0f}", value);
  return fmt::format("{}", static_cast<double>(value));
}

}  // namespace stfs
