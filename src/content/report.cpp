#include "content/report.h"

#include <algorithm>

#include "base/error.h"
#include "content/joined.h"
#include "runtime/lazy.h"
#include "runtime/parallel.h"

namespace stfs {
namespace {

class MadeOnFirstRead final : public Content {
 public:
  using Text = std::shared_ptr<const std::string>;

  MadeOnFirstRead(uint64_t size, std::function<Text()> make)
      : size_(size), text_(std::move(make)) {}

  uint64_t size() const override { return size_; }
  Cost cost() const override { return Cost::whole_pass; }

  void read(uint64_t offset, MutableBytes out) const override {
    const std::string& text = *text_.get();
    if (text.size() != size_) fail(EIO, "made {} bytes, not the {} promised", text.size(), size_);
    copy_piece(text, offset, out);
  }

 private:
  uint64_t size_;
  Lazy<Text> text_;
};

class Report final : public Content {
 public:
  Report(const Offsets& offsets, std::function<std::string(size_t)> line)
      : offsets_(offsets), line_(std::move(line)) {}

  uint64_t size() const override { return offsets_.total(); }
  Cost cost() const override { return Cost::whole_pass; }

  void read(uint64_t offset, MutableBytes out) const override {
    if (out.empty()) return;
    const size_t first = offsets_.piece_at(offset);
    const size_t last = offsets_.piece_at(offset + out.size() - 1);
    // One line's failure fails the read, which need not wait for the others.
    std::atomic<bool> has_failed = false;
    std::exception_ptr failure;
    const Cancellation cancellation([&] { return has_failed.load(); });
    parallel_for(last - first + 1, [&](size_t i) {
      if (has_failed) return;
      try {
        Cancellation::check();
        const uint64_t start = std::max(offset, offsets_.start(first + i));
        copy_piece(make(first + i), start - offsets_.start(first + i), out.subspan(start - offset));
      } catch (...) {
        if (!has_failed.exchange(true)) failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
  }

  // As many lines as came before, so that the first lines come at once, and later parts
  // use every core.
  size_t first_part(uint64_t offset, size_t length) const override {
    const size_t first = offsets_.piece_at(offset);
    const size_t end = std::min(std::max(2 * first, first + 1), offsets_.count());
    return std::min<uint64_t>(length, offsets_.start(end) - offset);
  }

 private:
  std::string make(size_t number) const {
    std::string text = line_(number);
    if (text.size() != offsets_.start(number + 1) - offsets_.start(number)) {
      fail(EIO, "line {} of a report is not of the length promised", number);
    }
    return text;
  }

  const Offsets& offsets_;
  std::function<std::string(size_t)> line_;
};

}  // namespace

ContentPtr make_on_first_read(uint64_t size,
                              std::function<std::shared_ptr<const std::string>()> make) {
  return std::make_shared<MadeOnFirstRead>(size, std::move(make));
}

ContentPtr make_report(const Offsets& offsets, std::function<std::string(size_t)> line) {
  return std::make_shared<Report>(offsets, std::move(line));
}

}  // namespace stfs
