// Picks the names that are fewest edits from a mistyped one. Letter case is ignored, and leaving
// out the first parts of a name ("transformer." or "unet/") counts as one edit. A * in what
// was typed stands for any text.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace stfs {

std::string did_you_mean(std::span<const std::string> names);

class NearestNames {
 public:
  explicit NearestNames(std::string_view typed);

  void offer(const std::string& name);

  // Up to three of the nearest names; none if a third of the text would have to change.
  const std::vector<std::string>& names() const { return names_; }

  // "; did you mean 'a' or 'b'?", or nothing.
  std::string suggestion() const { return did_you_mean(names_); }

 private:
  size_t distance_to(std::string_view name);

  std::string typed_;
  size_t bound_;  // No name further than this is wanted.
  std::vector<std::string> names_;
  std::vector<size_t> row_;
};

}  // namespace stfs
