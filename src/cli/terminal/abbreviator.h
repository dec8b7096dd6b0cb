// Shortens the names of a column so that they can still be told apart. Whole words are
// dropped from left to right, but never a number, nor a word without which the name could be
// mistaken for another:
//
//   model.layers.22.mlp.down_proj.weight   ->   …22…down_proj.weight
#pragma once

#include <map>
#include <string>
#include <vector>

namespace stfs {

class Abbreviator {
 public:
  // Every name is added before the first is shortened. All have been through `printable`.
  void add(std::string_view name);
  std::string shorten(std::string_view name, size_t width);

 private:
  struct Pattern {
    std::vector<std::string> words;  // A number is "#".
    std::vector<bool> is_needed;     // Found when it is first asked for.
  };

  std::vector<bool> needed_words(const Pattern& pattern) const;

  std::map<std::string, Pattern> patterns_;
};

}  // namespace stfs
