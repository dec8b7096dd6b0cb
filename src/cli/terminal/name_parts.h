// A tensor's path as words and layer numbers, and how to shorten it by those.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace stfs {

struct NamePart {
  std::string_view text;
  std::string_view separator;  // What follows it; empty at the end.
  bool is_number;              // Such as "17", or "{0..29}" once layers are folded.
};

// Dots and slashes divide. So do underscores where a number stands between two of them,
// as in "lora_unet_down_blocks_0_attn".
std::vector<NamePart> parts_of(std::string_view name);

// The name of these parts, with `stand_in` for each number.
std::string pattern_of(const std::vector<NamePart>& parts, std::string_view stand_in);

// Shortens the names of a column so that they can still be told apart. Whole words are
// dropped from left to right, but never a number, nor a word without which the name could be
// mistaken for another:
//
//   model.layers.22.mlp.down_proj.weight   ->   …22…down_proj.weight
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
