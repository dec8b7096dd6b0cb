#include "content/lines.h"

#include "content/joined.h"
#include "content/offsets.h"

namespace stfs {
namespace {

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

ContentPtr make_lines(size_t count, std::function<std::string(size_t)> line) {
  return std::make_shared<Lines>(count, std::move(line));
}

}  // namespace stfs
