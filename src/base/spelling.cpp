#include "base/spelling.h"

#include <algorithm>

#include "base/text.h"

namespace stfs {

std::string did_you_mean(std::span<const std::string> names) {
  return names.empty() ? "" : "; did you mean " + quoted_list(names, "or") + '?';
}

NearestNames::NearestNames(std::string_view typed)
    : typed_(lower_case(typed)), bound_(std::min<size_t>((typed.size() + 2) / 3, 12)) {}

void NearestNames::offer(const std::string& name) {
  constexpr size_t most_names = 3;
  constexpr size_t longest_name = 512;  // The work grows with the product of the two lengths.
  if (std::max(name.size(), typed_.size()) > longest_name) return;
  const size_t distance = distance_to(lower_case(name));
  if (distance > bound_) return;
  if (distance < bound_) names_.clear();
  bound_ = distance;
  if (names_.size() < most_names) names_.push_back(name);
}

// Levenshtein's distance, a row at a time. Gives up as soon as the bound is out of reach.
size_t NearestNames::distance_to(std::string_view name) {
  const auto is_separator = [](char c) { return c == '.' || c == '/'; };
  row_.assign(1, 0);
  for (const char c : name) row_.push_back(is_separator(c) ? 1 : row_.back() + 1);
  for (const char typed : typed_) {
    if (typed == '*') {
      for (size_t i = 1; i < row_.size(); ++i) row_[i] = std::min(row_[i], row_[i - 1]);
      continue;
    }
    size_t diagonal = row_[0]++;
    size_t least = row_[0];
    for (size_t i = 1; i < row_.size(); ++i) {
      const size_t replaced = diagonal + (name[i - 1] == typed ? 0 : 1);
      diagonal = row_[i];
      row_[i] = std::min({replaced, row_[i] + 1, row_[i - 1] + 1});
      least = std::min(least, row_[i]);
    }
    if (least > bound_) return least;
  }
  return row_.back();
}

}  // namespace stfs
