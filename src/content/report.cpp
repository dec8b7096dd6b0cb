#include "content/report.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "content/joined.h"
#include "content/slow.h"

namespace stfs {
namespace {

class Report final : public SlowContent {
 public:
  Report(const Offsets& offsets, SlowLine line) : offsets_(offsets), line_(std::move(line)) {}

  uint64_t size() const override { return offsets_.total(); }

  void read_until(uint64_t offset, MutableBytes out, const std::stop_token& stop) const override {
    if (out.empty()) return;
    const size_t first = offsets_.piece_at(offset);
    const size_t last = offsets_.piece_at(offset + out.size() - 1);
    // One line's failure fails the read, which need not wait for the others.
    std::stop_source give_up;
    const std::stop_callback on_stop(stop, [&] { give_up.request_stop(); });
    std::exception_ptr failure;
    parallel_for(last - first + 1, useful_cores(), [&](size_t i) {
      if (give_up.stop_requested()) return;
      try {
        const uint64_t start = std::max(offset, offsets_.start(first + i));
        copy_piece(make(first + i, give_up.get_token()), start - offsets_.start(first + i),
                   out.subspan(start - offset));
      } catch (...) {
        if (give_up.request_stop()) failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
    check_stop(stop);
  }

  // As many lines as came before, so that the first come at once, and later ones use every core.
  size_t first_part(uint64_t offset, size_t length) const override {
    const size_t first = offsets_.piece_at(offset);
    const size_t end = std::min(std::max(2 * first, first + 1), offsets_.count());
    return std::min<uint64_t>(length, offsets_.start(end) - offset);
  }

 private:
  std::string make(size_t number, const std::stop_token& stop) const {
    std::string text = line_(number, stop);
    if (text.size() != offsets_.start(number + 1) - offsets_.start(number)) {
      fail(EIO, "line {} of a report is not of the length promised", number);
    }
    return text;
  }

  const Offsets& offsets_;
  SlowLine line_;
};

}  // namespace

ContentPtr make_report(const Offsets& offsets, SlowLine line) {
  return std::make_shared<Report>(offsets, std::move(line));
}

}  // namespace stfs
