#include "content/read_ahead.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

#include "base/parallel.h"
#include "base/thread_pool.h"

namespace stfs {
namespace {

// Piece by piece, smaller ones would cost more to hand over than to make.
constexpr size_t smallest_piece = 64 * KiB;
// So that `head` does not pay for pieces that it never reads.
constexpr int reads_before_starting = 2;

struct Piece {
  enum class State { waiting, being_made, made, failed };

  uint64_t offset = 0;
  std::vector<std::byte> bytes;
  std::atomic<State> state = State::failed;

  // Does nothing unless it is waiting.
  void make_from(const Content& content) {
    State expected = State::waiting;
    if (!state.compare_exchange_strong(expected, State::being_made)) return;
    try {
      content.read(offset, bytes);
      state = State::made;
    } catch (const std::exception&) {
      state = State::failed;  // The reader's own attempt will tell why.
    }
    state.notify_all();
  }

  void give_up() {
    State expected = State::waiting;
    state.compare_exchange_strong(expected, State::failed);
    state.wait(State::being_made);
  }
};

class ReadAhead final : public Content {
 public:
  explicit ReadAhead(ContentPtr content) : content_(std::move(content)) {}
  ~ReadAhead() override { stop(); }

  uint64_t size() const override { return content_->size(); }
  void read(uint64_t offset, MutableBytes out) const override { content_->read(offset, out); }

  bool lend(uint64_t offset, size_t length, Borrower borrow) const override {
    if (content_->lend(offset, length, borrow)) return true;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !follows_on(offset, length)) return false;

    if (streak_ == reads_before_starting) {
      for (size_t i = 0; i < pieces_.size(); ++i) order(piece(i), offset + i * length);
    }
    Piece& wanted = piece(0);
    for (size_t i = 0; i < pieces_.size() && is_pending(wanted); ++i) piece(i).make_from(*content_);
    wanted.state.wait(Piece::State::being_made);
    const bool is_made = wanted.state == Piece::State::made;
    if (is_made) borrow(wanted.bytes);
    order(wanted, offset + pieces_.size() * length);
    ++first_;
    return is_made;
  }

 private:
  static bool is_pending(const Piece& piece) { return piece.state < Piece::State::made; }
  Piece& piece(size_t ahead) const { return pieces_[(first_ + ahead) % pieces_.size()]; }

  bool follows_on(uint64_t offset, size_t length) const {
    const bool follows = offset == next_offset_ && length == length_ && length >= smallest_piece;
    if (!follows) stop();
    streak_ = follows ? std::min(streak_, reads_before_starting) + 1 : 0;
    next_offset_ = offset + length;
    length_ = length;
    return streak_ >= reads_before_starting;
  }

  // It is only a hint, and may come after a reply, so it never fails.
  void order(Piece& piece, uint64_t offset) const noexcept {
    piece.state = Piece::State::failed;
    if (offset + length_ > size()) return;
    try {
      piece.offset = offset;
      piece.bytes.resize(length_);
      piece.state = Piece::State::waiting;
      helpers_.submit([this, &piece] { piece.make_from(*content_); });
    } catch (const std::exception&) {
      // Whoever wants it will make it.
    }
  }

  void stop() const {
    for (Piece& piece : pieces_) piece.give_up();
  }

  ContentPtr content_;
  mutable std::mutex mutex_;
  mutable std::vector<Piece> pieces_{3 * useful_cores()};  // A ring that starts at `first_`.
  mutable size_t first_ = 0;
  mutable uint64_t next_offset_ = 0;
  mutable size_t length_ = 0;
  mutable int streak_ = 0;
  mutable ThreadPool helpers_{useful_cores() - 1};
};

}  // namespace

ContentPtr with_read_ahead(ContentPtr content) {
  return useful_cores() > 1 ? std::make_shared<ReadAhead>(std::move(content)) : content;
}

}  // namespace stfs
