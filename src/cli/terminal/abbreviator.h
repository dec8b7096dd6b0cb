// Shortens tensors' paths by their words and layer numbers.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace stfs {

// Shortens the names of a column so that they can still be told apart. Whole words are
// dropped from left to right, but never a number, nor a word without which the name could be
// mistaken for another:
//
//   model.layers.22.mlp.down_proj.weight   ->   …22…down_proj.weight
class Abbreviator {
 public:
  // Every name is added before the first is shortened. All have been through `printable`.
  void add(std::string_view name);

  // No two names give the same text. One that cannot be told apart in `width` stays whole.
  const std::string& shorten(const std::string& name, size_t width);

 private:
  struct Pattern {
    std::vector<std::string> words;  // A number is "#".
    std::vector<bool> is_needed;     // Found when it is first asked for.
  };

  std::vector<bool> needed_words(const Pattern& pattern) const;
  std::string cut_word(std::string_view word, size_t width) const;
  std::string by_words(std::string_view name, size_t width);
  void shorten_all(size_t width);

  std::map<std::string, std::string> shortened_;  // By name, for `width_`.
  size_t width_ = 0;
  std::set<std::string, std::less<>> words_;
  std::map<std::string, Pattern> patterns_;
};

}  // namespace stfs
