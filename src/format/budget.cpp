#include "format/budget.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stfs {
namespace {

// Reading what torch writes costs under 10 bytes for each byte of the pickle, and about 2 GiB at
// the pickle's limit.
constexpr uint64_t most_credit = 3 * GiB;
constexpr uint64_t costly = 48 * MiB;

}  // namespace

uint64_t Pool::take(uint64_t bytes) {
  uint64_t left = left_;
  while (!left_.compare_exchange_weak(left, left - std::min(left, bytes))) continue;
  return std::min(left, bytes);
}

// The credit is bounded by the pickle's own size too, which padding the file cannot raise.
Budget::Budget(const Source& source, uint64_t stored_size, Reserve& reserve)
    : source_(source),
      stored_size_(std::min(stored_size, GiB)),
      reserve_(reserve),
      credit_(std::min({16 * std::min(source.size(), GiB), 128 * stored_size_, most_credit})) {}

Budget::Budget(const Source& source, Reserve& reserve)
    : source_(source), stored_size_(source.size()), reserve_(reserve), credit_(8 * source.size()) {}

void Budget::extend_for_names(uint64_t pickle_size) {
  const uint64_t earned = std::min(96 * std::min(pickle_size, stored_size_), 704 * MiB);
  credit_ = std::min(credit_ + earned, most_credit - std::min(drawn_, most_credit));
}

// Credit is drawn in steps, so that a file notices when it has become costly.
void Budget::draw(uint64_t needed, Pool& pool) {
  const uint64_t missing = needed - left_;
  const uint64_t own = std::min(credit_, std::max(missing, MiB));
  const uint64_t shared = missing - std::min(missing, own);
  if (drawn_ + own + shared > costly && !turn_) {
    turn_ = std::unique_lock(reserve_.costly_turn);
    if (!reserve_.refusal.empty()) throw Error(EFBIG, reserve_.refusal);
  }
  if (pool.take(shared) < shared) refuse();
  credit_ -= own;
  drawn_ += own + shared;
  left_ += own + shared;
}

void Budget::refuse() {
  const std::string message = fmt::format(
      "{}: its pickle unfolds to more than {}, which is over the limit for a file of {} in this "
      "model; if you trust it, save its tensors again as a plain state dict",
      source_.path(), human_bytes(drawn_), human_bytes(source_.size()));
  if (turn_) reserve_.refusal = message;
  throw Error(EFBIG, message);
}

}  // namespace stfs
