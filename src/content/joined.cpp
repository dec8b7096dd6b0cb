#include "content/joined.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"

namespace stfs {
namespace {

class Literal final : public Content {
 public:
  explicit Literal(std::string bytes) : bytes_(std::move(bytes)) {}
  uint64_t size() const override { return bytes_.size(); }
  void read(uint64_t offset, MutableBytes out) const override { copy_piece(bytes_, offset, out); }

 private:
  std::string bytes_;
};

class Joined final : public Content {
 public:
  explicit Joined(std::vector<ContentPtr> parts)
      : parts_(std::move(parts)),
        offsets_(parts_.size(), [&](size_t i) { return parts_[i]->size(); }) {}

  uint64_t size() const override { return offsets_.total(); }

  void read(uint64_t offset, MutableBytes out) const override {
    offsets_.for_each_piece(offset, out, [&](size_t i, uint64_t skipped, MutableBytes piece) {
      parts_[i]->read(skipped, piece);
    });
  }

  bool lend(uint64_t offset, size_t length, Borrower borrow) const override {
    const size_t i = offsets_.piece_at(offset);
    return offset + length <= offsets_.start(i + 1) &&
           parts_[i]->lend(offset - offsets_.start(i), length, borrow);
  }

  Cost cost() const override { return std::ranges::max(parts_, {}, &Content::cost)->cost(); }

 private:
  std::vector<ContentPtr> parts_;
  Offsets offsets_;
};

class Lines final : public Content {
 public:
  Lines(size_t count, std::function<std::string(size_t)> line)
      : line_(std::move(line)), offsets_(count, [&](size_t i) { return line_(i).size(); }) {}

  uint64_t size() const override { return offsets_.total(); }

  void read(uint64_t offset, MutableBytes out) const override {
    offsets_.for_each_piece(offset, out, [&](size_t i, uint64_t skipped, MutableBytes piece) {
      copy_piece(line_(i), skipped, piece);
    });
  }

 private:
  std::function<std::string(size_t)> line_;
  Offsets offsets_;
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

ContentPtr make_literal(std::string bytes) {
  return std::make_shared<Literal>(std::move(bytes));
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
  return std::make_shared<Lines>(count, std::move(line));
}

}  // namespace stfs
