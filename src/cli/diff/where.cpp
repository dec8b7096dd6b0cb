#include "cli/diff/where.h"

#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "measure/numbers.h"

namespace stfs {
namespace {

std::string describe_lines(const LineSummary& lines, uint64_t length, std::string_view noun) {
  if (!lines.is_known || length == 1) return "";
  if (lines.count == length) {
    // Among few lines, one is bound to have a large share.
    if (lines.heaviest_share < std::max(0.1, std::min(0.9, 10 / static_cast<double>(length))))
      return "";
    return fmt::format("{:.0f}% in {} {}", 100 * lines.heaviest_share, noun, lines.heaviest);
  }
  std::string list;
  for (const uint64_t line : lines.first_few())
    list += fmt::format("{}{}", list.empty() ? "" : ", ", line);
  if (lines.count == lines.first_few().size())
    return fmt::format("only {}{} {}", noun, lines.count > 1 ? "s" : "", list);
  return fmt::format("{} of {} ({}, ...)", lines.count, plural(length, noun), list);
}

}  // namespace

std::string where_of(const Distance& distance, const Entry& entry) {
  std::string text;
  const auto add = [&](const std::string& clause) {
    if (!clause.empty()) text += (text.empty() ? "" : "; ") + clause;
  };
  const auto position = [&](uint64_t index) {
    return bracketed(position_of_number(index, entry.tensor()));
  };
  const std::span<const uint64_t> axes = entry.shape();
  if (distance.nonfinite > 0) {
    add(fmt::format("{} not finite, {}at {}", distance.nonfinite,
                    distance.nonfinite > 1 ? "first " : "", position(distance.first_nonfinite)));
  }
  if (distance.differing == 0 || axes.empty() || distance.nonfinite * distance.differing == 1)
    return text;
  if (distance.differing == 1) return "only at " + position(distance.largest_index);
  if (std::isinf(distance.relative)) add("A is all zeros");
  if (!std::isnan(distance.factor)) {
    // The largest values then have the largest differences, which says nothing more.
    add(distance.factor == 0 ? "B is all zeros"
                             : fmt::format("B is about A times {:.{}g}", distance.factor,
                                           std::abs(distance.factor - 1) < 0.01 ? 7 : 3));
    return text;
  }
  const bool is_mostly_one = distance.largest_share > 0.5 && distance.differing > 16;
  if (is_mostly_one) {
    add(fmt::format("{:.0f}% at {}", 100 * distance.largest_share,
                    position(distance.largest_index)));
    return text;
  }
  add(describe_lines(distance.rows, axes[0], axes.size() == 1 ? "position" : "row"));
  if (axes.size() > 1) add(describe_lines(distance.columns, axes.back(), "column"));
  return text;
}

}  // namespace stfs
