#include "view/respelling.h"

#include <algorithm>

#include "base/spelling.h"
#include "view/grammar.h"

namespace stfs {
namespace {

std::vector<std::string> words_like(std::string_view typed) {
  if (typed.starts_with('[') || is_view_suffix(typed)) return {std::string(typed)};
  std::vector<std::string_view> known(step_words.begin(), step_words.end());
  known.insert(known.end(), format_words.begin(), format_words.end());
  known.insert(known.end(),
               {".fp16", ".fp32", ".fp64", ".float16", ".float32", ".float64", ".bfloat16"});
  NearestNames nearest(typed.substr(1));
  for (const std::string_view word : known) {
    if (std::ranges::is_permutation(word, typed)) return {std::string(word)};
    // Any single letter is one edit from T, so short words get no suggestion, other than ".t".
    if (typed.size() > 2 || typed == ".t") nearest.offer(std::string(word.substr(1)));
  }
  std::vector<std::string> words = nearest.names();
  for (std::string& word : words) word.insert(word.begin(), '.');
  return words;
}

int place_in_order(const std::string& word) {
  if (std::ranges::find(format_words, word) != format_words.end()) return 2;
  return word == ".be" ? 1 : 0;
}

}  // namespace

std::vector<std::string> respell_view(std::string_view suffix) {
  constexpr size_t most_spellings = 3;
  std::vector<std::vector<std::string>> spellings(1);
  while (!suffix.empty() && !spellings.empty()) {
    const size_t end = suffix[0] == '[' ? std::min(suffix.find(']'), suffix.size() - 1) + 1
                                        : std::min(suffix.find_first_of(".[", 1), suffix.size());
    std::vector<std::vector<std::string>> longer;
    for (const std::string& word : words_like(suffix.substr(0, end))) {
      for (size_t i = 0; i < spellings.size() && longer.size() < most_spellings; ++i)
        longer.emplace_back(spellings[i]).push_back(word);
    }
    spellings = std::move(longer);
    suffix.remove_prefix(end);
  }
  std::vector<std::string> suffixes;
  for (std::vector<std::string>& words : spellings) {
    std::ranges::stable_sort(words, {}, place_in_order);
    std::string joined;
    for (const std::string& word : words) joined += word;
    if (is_view_suffix(joined)) suffixes.push_back(std::move(joined));
  }
  return suffixes;
}

}  // namespace stfs
