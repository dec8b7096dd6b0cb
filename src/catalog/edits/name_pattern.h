// The patterns of rename= and define=. `*` is any text, and `#`, where it is allowed, is a number.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stfs {

class NamePattern {
 public:
  struct Match {
    std::vector<std::string_view> stars;  // They point into the name.
    std::optional<uint64_t> number;
  };
  enum class Hash { is_text, is_number };

  // `text` outlives it.
  explicit NamePattern(std::string_view text, Hash hash = Hash::is_text);

  size_t star_count() const { return literals_.size() - 1; }
  bool has_number() const { return has_number_; }

  // Earlier stars match as little as they can. Each `#` is the same number.
  std::optional<Match> match(std::string_view name) const;
  // The match has at least as many stars as the pattern.
  std::string fill_in(const Match& match) const;

 private:
  std::string_view text_;
  bool has_number_;
  std::vector<std::string_view> literals_;
};

std::string with_number(std::string_view text, uint64_t number);  // In place of each `#`.

}  // namespace stfs
