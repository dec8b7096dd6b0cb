#include "content/slow.h"

#include <mutex>

#include "base/error.h"
#include "content/joined.h"

namespace stfs {
namespace {

class SlowLiteral final : public SlowContent {
 public:
  SlowLiteral(uint64_t size, SlowBytes make) : size_(size), make_(std::move(make)) {}

  uint64_t size() const override { return size_; }

  void read_until(uint64_t offset, MutableBytes out, const std::stop_token& stop) const override {
    std::unique_lock lock(mutex_);
    if (!bytes_) {
      lock.unlock();
      std::shared_ptr<const std::string> made = make_(stop);
      if (made->size() != size_)
        fail(EIO, "made {} bytes, not the {} promised", made->size(), size_);
      lock.lock();
      bytes_ = std::move(made);
    }
    copy_piece(*bytes_, offset, out);
  }

 private:
  uint64_t size_;
  SlowBytes make_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const std::string> bytes_;
};

}  // namespace

ContentPtr make_slow(uint64_t size, SlowBytes make) {
  return std::make_shared<SlowLiteral>(size, std::move(make));
}

}  // namespace stfs
