#include "content/read_ahead.h"

#include <algorithm>

#include "base/checked.h"
#include "runtime/cache.h"
#include "runtime/sequential_readers.h"
#include "runtime/thread_pool.h"

namespace stfs {
namespace {

// The cost of smaller reads is their round trip.
constexpr size_t smallest_read = 64 * KiB;
// A piece serves a few reads, which spares wake-ups. Larger pieces keep the reader waiting.
constexpr size_t usual_piece = 512 * KiB;
// So that `head` does not pay for pieces that it never reads.
constexpr uint64_t reads_before_starting = 2;
constexpr uint64_t nothing_wanted = UINT64_MAX;

struct Piece {
  explicit Piece(size_t size) : pages(size) {}

  Pages pages;
  size_t length = 0;
};

// By the offset in their content.
constexpr Cache<Piece> pieces(48 * MiB, CacheBase::Expiry::when_idle);

class ReadAhead final : public Content {
 public:
  explicit ReadAhead(ContentPtr content) : content_(std::move(content)) {}
  ~ReadAhead() override {
    helpers_.cancel();
    pieces.recycle(this);
  }

  uint64_t size() const override { return content_->size(); }
  Cost cost() const override { return content_->cost(); }
  void read(uint64_t offset, MutableBytes out) const override { content_->read(offset, out); }

  bool lend(uint64_t offset, size_t length, Borrower borrow) const override {
    if (content_->lend(offset, length, borrow)) return true;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return false;
    const bool was_ahead = wanted_from_ != nothing_wanted;
    const bool follows = readers_.follow(offset, length).before >= reads_before_starting * length;
    if (std::exchange(length_, length) != length || length < smallest_read || !follows) {
      wanted_from_ = nothing_wanted;
      if (was_ahead) pieces.recycle(this);
      return false;
    }
    const size_t step = round_up(usual_piece, length);
    if (offset < wanted_from_ || (offset - wanted_from_) % length != 0) wanted_from_ = offset;
    const uint64_t start = offset - (offset - wanted_from_) % step;
    if (start == offset) {
      wanted_from_ = start;
      for (size_t i = was_ahead ? depth_ : 1; i <= depth_; ++i) order(start + i * step, step);
      make(start, step);
      for (size_t i = 1; i < depth_ && is_with_a_helper(start); ++i) make(start + i * step, step);
    }
    const std::shared_ptr<const Piece> piece = pieces.find({this, start});
    if (offset + length == start + step) {
      wanted_from_ = start + step;
      pieces.recycle(this, 0, start);
    }
    if (!piece || piece->length != step) return false;
    borrow(piece->pages.bytes().subspan(offset - start, length));
    return true;
  }

 private:
  bool is_with_a_helper(uint64_t offset) const {
    return !pieces.is_made({this, offset}) && pieces.is_begun({this, offset});
  }

  // While every helper is stuck, orders must not pile up.
  void order(uint64_t offset, size_t length) const {
    if (std::cmp_greater(orders_.load(), 2 * depth_)) return;
    helpers_.submit([=, this] {
      make(offset, length);
      --orders_;
    });
    ++orders_;
  }

  void make(uint64_t offset, size_t length) const noexcept {
    if (offset < wanted_from_ || offset + length > size()) return;
    try {
      pieces.make_ahead({this, offset}, length, [&](std::shared_ptr<Piece> piece) {
        if (!piece) piece = std::make_shared<Piece>(length);
        piece->length = length;
        content_->read(offset, piece->pages.bytes().first(length));
        return piece;
      });
    } catch (const std::exception&) {
      // The reader's own attempt will report the error.
    }
  }

  ContentPtr content_;
  const size_t depth_ = 2 * useful_cores();
  mutable std::mutex mutex_;
  mutable SequentialReaders readers_{0, 0};
  mutable size_t length_ = 0;
  mutable std::atomic<uint64_t> wanted_from_ = nothing_wanted;
  mutable std::atomic<int64_t> orders_ = 0;
  mutable Jobs helpers_{ThreadPool::compute, useful_cores()};
};

}  // namespace

ContentPtr with_read_ahead(ContentPtr content) {
  if (content->cost() != Cost::computed || useful_cores() == 1) return content;
  return std::make_shared<ReadAhead>(std::move(content));
}

}  // namespace stfs
