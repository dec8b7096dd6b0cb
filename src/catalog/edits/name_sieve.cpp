#include "catalog/edits/name_sieve.h"

#include "base/text.h"
#include "catalog/edits/globs.h"

namespace stfs {

void NameRuns::add(std::string_view text) {
  uint32_t run = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    run = run >> 8 | uint32_t{static_cast<uint8_t>(text[i])} << 16;
    if (i >= 2) bits_[run * 0x9E3779B1U >> 23] = true;
  }
}

NameRuns NameRuns::of_name(std::string_view name) {
  NameRuns runs;
  runs.add(name);
  return runs;
}

// All from the first bracket or escape to the last is passed over, which spares parsing it.
NameRuns NameRuns::of_pattern(std::string_view pattern) {
  std::string literal(pattern);
  if (const size_t first = pattern.find_first_of("[{\\"); first != pattern.npos)
    literal.replace(first, pattern.find_last_of("[{\\]}") - first + 1, "*");
  std::ranges::replace(literal, '?', '*');
  NameRuns runs;
  for (const std::string_view text : split(literal, '*')) runs.add(text);
  return runs;
}

NameSieve::NameSieve(size_t count, std::function<std::string(uint32_t)> name_of)
    : name_of_(std::move(name_of)), runs_(count), is_taken_(count) {
  for (uint32_t i = 0; i < count; ++i) runs_[i] = NameRuns::of_name(name_of_(i));
}

NameSieve::Catch NameSieve::take(std::string_view pattern,
                                 FunctionRef<bool(const std::string&)> matches) {
  const NameRuns needed = NameRuns::of_pattern(pattern);
  Catch caught;
  for (uint32_t i = 0; i < runs_.size(); ++i) {
    if (!runs_[i].include(needed) || (caught.example && is_taken_[i]) || !matches(name_of_(i)))
      continue;
    caught.example = i;
    if (!is_taken_[i]) caught.taken.push_back(i);
    is_taken_[i] = true;
  }
  return caught;
}

NameSieve::Catch NameSieve::take(const std::string& glob) {
  const GlobMatcher matcher;
  return take(glob, [&](const std::string& name) { return matcher.matches(glob, name); });
}

}  // namespace stfs
