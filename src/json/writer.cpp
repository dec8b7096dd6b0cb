#include "json/writer.h"

#include <fmt/core.h>

#include <cmath>

namespace stfs::json {

Raw exact_number(long double value) {
  if (std::isnan(value)) return {"null"};
  // Differences of 64-bit integers, and of the largest doubles, are more than a double holds.
  if (std::abs(value) > 0x1p53L) return {fmt::format("{:.0f}", value)};
  return {fmt::format("{}", static_cast<double>(value))};
}

}  // namespace stfs::json
