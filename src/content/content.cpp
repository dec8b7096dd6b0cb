#include "content/content.h"

#include <algorithm>

#include "base/scratch.h"
#include "runtime/cancellation.h"

namespace stfs {
namespace {

class FunctionContent final : public Content {
 public:
  FunctionContent(uint64_t size, Cost cost, ReadFunction read)
      : size_(size), cost_(cost), read_(std::move(read)) {}

  uint64_t size() const override { return size_; }
  Cost cost() const override { return cost_; }
  void read(uint64_t offset, MutableBytes out) const override { read_(offset, out); }

 private:
  uint64_t size_;
  Cost cost_;
  ReadFunction read_;
};

}  // namespace

ContentPtr make_content(uint64_t size, Cost cost, ReadFunction read) {
  return std::make_shared<FunctionContent>(size, cost, std::move(read));
}

void scan(const Content& content, uint64_t offset, uint64_t length,
          FunctionRef<void(Bytes)> visit) {
  const Scratch buffer(std::min(length, 256 * KiB));
  while (length > 0) {
    Cancellation::check();
    const MutableBytes piece = buffer.bytes().first(std::min(length, buffer.bytes().size()));
    content.read(offset, piece);
    visit(piece);
    offset += piece.size();
    length -= piece.size();
  }
}

}  // namespace stfs
