#include "base/alike_warnings.h"

#include <fmt/core.h>

#include <map>

#include "base/text.h"

namespace stfs {
namespace {

std::string fixed_words_of(std::string_view warning) {
  std::string fixed;
  for (const std::string_view word : split(warning, ' ')) {
    if (word.find_first_of("'/.0123456789") == word.npos) fixed.append(word).push_back(' ');
  }
  return fixed;
}

}  // namespace

std::vector<std::string> fold_alike(std::span<const std::string> warnings) {
  constexpr size_t kept = 3;
  struct Count {
    size_t all = 0;
    size_t seen = 0;
  };
  std::map<std::string, Count> kinds;
  for (const std::string& warning : warnings) ++kinds[fixed_words_of(warning)].all;
  std::vector<std::string> lines;
  for (const std::string& warning : warnings) {
    auto& [all, seen] = kinds[fixed_words_of(warning)];
    const bool is_flood = all > kept + 2;
    if (++seen <= kept || !is_flood) lines.push_back(warning);
    if (seen == kept && is_flood)
      lines.push_back(
          fmt::format("and {} more like that; a pipe or a file gets them all", all - kept));
  }
  return lines;
}

}  // namespace stfs
