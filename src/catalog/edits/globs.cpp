#include "catalog/edits/globs.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"

namespace stfs {
namespace {

struct NumberRange {
  uint64_t first;
  uint64_t last;
  uint64_t step;

  bool has(uint64_t n) const { return first <= n && n <= last && (n - first) % step == 0; }
};

// "{0..29}", "{0..28..2}", "{3,7}" or "{{0..3},7}", with its outer braces. Empty for any other
// text.
std::vector<NumberRange> parse_ranges(std::string_view braced) {
  std::vector<NumberRange> ranges;
  for (std::string_view term : split(braced.substr(1, braced.size() - 2), ',')) {
    if (term.starts_with('{') && term.ends_with('}')) term = term.substr(1, term.size() - 2);
    const std::vector<std::string_view> words = split(term, '.');
    std::vector<uint64_t> numbers;
    for (size_t i = 0; i < words.size(); ++i) {
      const std::optional<uint64_t> number = parse_integer<uint64_t>(words[i]);
      if (i % 2 == 0 ? !number : !words[i].empty()) return {};
      if (number) numbers.push_back(*number);
    }
    if (words.size() % 2 == 0 || numbers.size() > 3 || (numbers.size() == 3 && numbers[2] == 0))
      return {};
    ranges.push_back(
        {numbers[0], numbers[numbers.size() > 1], numbers.size() > 2 ? numbers[2] : 1});
  }
  return ranges;
}

bool matches_plainly(std::string_view glob, std::string_view name) {
  return fnmatch(std::string(glob).c_str(), std::string(name).c_str(), 0) == 0;
}

// A range stands for a whole number of the name, so that {3..4} does not match the end of 13.
bool matches_with_ranges(std::string_view glob, std::string_view name) {
  const std::vector<NumberInText> numbers = numbers_in(name);
  std::vector<size_t> ends{0};  // Where the name may have got to.
  size_t done = 0;
  for (size_t open = glob.find('{'); open != glob.npos; open = glob.find('{', open + 1)) {
    const size_t close = closing_bracket(glob, open);
    if (close == glob.npos || (open > 0 && glob[open - 1] == '\\')) continue;
    const std::vector<NumberRange> ranges = parse_ranges(glob.substr(open, close + 1 - open));
    if (ranges.empty()) continue;
    std::vector<size_t> further;
    for (const NumberInText& number : numbers) {
      const auto leads_here = [&](size_t end) {
        return end <= number.begin && matches_plainly(glob.substr(done, open - done),
                                                      name.substr(end, number.begin - end));
      };
      if (std::ranges::any_of(ranges, [&](const NumberRange& r) { return r.has(number.value); }) &&
          std::ranges::any_of(ends, leads_here))
        further.push_back(number.end);
    }
    ends = std::move(further);
    done = (open = close) + 1;
  }
  return done > 0 && std::ranges::any_of(ends, [&](size_t end) {
           return matches_plainly(glob.substr(done), name.substr(end));
         });
}

}  // namespace

bool GlobMatcher::matches(const std::string& glob, std::string name) const {
  std::ranges::replace(name, '\0', '\1');  // fnmatch would stop there.
  return fnmatch(glob.c_str(), name.c_str(), 0) == 0 ||
         (glob.find('{') != glob.npos && matches_with_ranges(glob, name));
}

}  // namespace stfs
