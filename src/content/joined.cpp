#include "content/joined.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"
#include "runtime/lazy.h"
#include "runtime/parallel.h"

namespace stfs {
namespace {

class Joined final : public JoinedContent {
 public:
  explicit Joined(std::vector<ContentPtr> parts)
      : JoinedContent(Offsets(parts.size(), [&](size_t i) { return parts[i]->size(); })),
        parts_(std::move(parts)) {}

  Cost cost() const override { return std::ranges::max(parts_, {}, &Content::cost)->cost(); }

 private:
  ContentPtr part(size_t i) const override { return parts_[i]; }

  std::vector<ContentPtr> parts_;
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

Offsets::Offsets(size_t count, FunctionRef<uint64_t(size_t)> length_of) : starts_(count + 1) {
  for (size_t i = 0; i < count; ++i) {
    const std::optional<uint64_t> end = checked_add(starts_[i], length_of(i));
    if (!end) fail(EFBIG, "the file's size overflows");
    starts_[i + 1] = *end;
  }
}

size_t Offsets::piece_at(uint64_t offset) const {
  return std::upper_bound(starts_.begin(), starts_.end(), offset) - starts_.begin() - 1;
}

void Offsets::for_each_piece(uint64_t offset, MutableBytes out,
                             FunctionRef<void(size_t, uint64_t, MutableBytes)> read) const {
  while (!out.empty()) {
    const size_t piece = piece_at(offset);
    const size_t length = std::min<uint64_t>(out.size(), starts_[piece + 1] - offset);
    read(piece, offset - starts_[piece], out.first(length));
    offset += length;
    out = out.subspan(length);
  }
}

void JoinedContent::read(uint64_t offset, MutableBytes out) const {
  offsets_.for_each_piece(offset, out, [&](size_t i, uint64_t skipped, MutableBytes piece) {
    part(i)->read(skipped, piece);
  });
}

bool JoinedContent::lend(uint64_t offset, size_t length, Borrower borrow) const {
  const size_t i = offsets_.piece_at(offset);
  return offset + length <= offsets_.start(i + 1) &&
         part(i)->lend(offset - offsets_.start(i), length, borrow);
}

auto JoinedContent::place_of(uint64_t offset, uint64_t length) const -> std::optional<Place> {
  const size_t i = offsets_.piece_at(offset);
  if (offset + length > offsets_.start(i + 1)) return std::nullopt;
  return part(i)->place_of(offset - offsets_.start(i), length);
}

ContentPtr make_literal(std::string bytes) {
  const uint64_t size = bytes.size();
  return make_content(size, Cost::stored,
                      [kept = std::move(bytes)](uint64_t offset, MutableBytes out) {
                        copy_piece(kept, offset, out);
                      });
}

ContentPtr make_joined(std::vector<ContentPtr> parts) {
  return std::make_shared<Joined>(std::move(parts));
}

MutableBytes copy_piece(std::string_view piece, uint64_t skipped, MutableBytes out) {
  const size_t length = std::min<uint64_t>(piece.size() - skipped, out.size());
  std::copy_n(bytes_of(piece).data() + skipped, length, out.data());
  return out.subspan(length);
}

ContentPtr make_lines(size_t count, std::function<std::string(size_t)> line) {
  const auto offsets = std::make_shared<Offsets>(count, [&](size_t i) { return line(i).size(); });
  return make_content(offsets->total(), Cost::stored,
                      [offsets, line = std::move(line)](uint64_t offset, MutableBytes out) {
                        offsets->for_each_piece(
                            offset, out, [&](size_t i, uint64_t skipped, MutableBytes piece) {
                              copy_piece(line(i), skipped, piece);
                            });
                      });
}

ContentPtr make_on_first_read(uint64_t size,
                              std::function<std::shared_ptr<const std::string>()> make) {
  const auto made = std::make_shared<Lazy<std::shared_ptr<const std::string>>>(std::move(make));
  return make_content(size, Cost::whole_pass, [=](uint64_t offset, MutableBytes out) {
    const std::string& text = *made->get();
    if (text.size() != size) fail(EIO, "made {} bytes, not the {} promised", text.size(), size);
    copy_piece(text, offset, out);
  });
}

ContentPtr make_report(const Offsets& offsets, std::function<std::string(size_t)> line) {
  return std::make_shared<Report>(offsets, std::move(line));
}

}  // namespace stfs
