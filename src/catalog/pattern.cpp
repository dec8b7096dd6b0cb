// PCRE2 has Python's syntax, lookaheads included, and a limit on backtracking.
#include "catalog/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"

namespace stfs {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR units_of(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

}  // namespace

Pattern::Pattern(std::string_view text, std::string what) : what_(std::move(what)) {
  int error = 0;
  size_t place = 0;
  code_ = Owned<pcre2_code>(
      pcre2_compile(units_of(text), text.size(), PCRE2_ANCHORED, &error, &place, nullptr),
      pcre2_code_free);
  if (!code_) fail_damaged("{} is not a regular expression", what_);
}

bool Pattern::matches(std::string_view name, Allowance& allowance) const {
  const Owned<pcre2_match_data> data(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const Owned<pcre2_match_context> limits(pcre2_match_context_create(nullptr),
                                          pcre2_match_context_free);
  if (!data || !limits) throw std::bad_alloc();
  // PCRE2 does not tell how many steps it took, so the limit is raised until it is enough.
  for (uint32_t steps = 400;; allowance.steps -= steps) {
    pcre2_set_match_limit(limits.get(), steps);
    const int result = pcre2_match(static_cast<const pcre2_code*>(code_.get()), units_of(name),
                                   name.size(), 0, 0, data.get(), limits.get());
    if (result >= PCRE2_ERROR_NOMATCH) return result >= 0;
    if ((steps *= 4) > allowance.steps) fail_damaged("{} takes too long to match", what_);
  }
}

}  // namespace stfs
