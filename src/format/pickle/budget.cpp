#include "format/pickle/budget.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stfs {
namespace {

// What torch writes takes under 10 bytes for each of the pickle's, and about 2 GiB at its limit.
uint64_t budget_for(const Source& source) {
  return std::min(32 * MiB + 128 * std::min(source.size(), GiB), 3 * GiB);
}

}  // namespace

Budget::Budget(const Source& source) : source_(source), left_(budget_for(source)) {}

void Budget::refuse() const {
  fail(EFBIG,
       "{}: its pickle unfolds to more than {}, the limit for a file of {}; if you trust it, save "
       "its tensors again as a plain state dict",
       source_.path(), human_bytes(budget_for(source_)), human_bytes(source_.size()));
}

}  // namespace stfs
