// The bytes of a file of the tree. FUSE, the command line and the GPU all read through this.
// A read depends on its offset alone, and is safe from any thread.
#pragma once

#include <memory>
#include <stop_token>

#include "base/bytes.h"
#include "base/function_ref.h"

namespace stfs {

class Content {
 public:
  Content() = default;
  Content(const Content&) = delete;
  Content& operator=(const Content&) = delete;
  virtual ~Content() = default;

  // Arithmetic: it reads no tensor data.
  virtual uint64_t size() const = 0;

  // Fills all of `out`, which must lie inside the content, or fails.
  virtual void read(uint64_t offset, MutableBytes out) const = 0;

  // If the range lies in memory as it is, passes it to `borrow` and returns true, saving a copy.
  // Only the kernel may touch the bytes, since a mapped source could be cut at any moment. This can
  // still fail after `borrow` has returned: the source changed meanwhile, so the bytes may be
  // wrong.
  using Borrower = FunctionRef<void(Bytes)>;
  virtual bool lend(uint64_t /*offset*/, size_t /*length*/, Borrower /*borrow*/) const {
    return false;
  }

  // Whether a read can cost far more than the bytes that it gives, as a hash does.
  virtual bool is_slow() const { return false; }

  // Like `read`, but a slow content fails with EINTR soon after a stop is requested.
  virtual void read_until(uint64_t offset, MutableBytes out,
                          const std::stop_token& /*stop*/) const {
    read(offset, out);
  }

  // How much of this range to read first, for a reader who shows each part as it comes.
  virtual size_t first_part(uint64_t /*offset*/, size_t length) const { return length; }
};

using ContentPtr = std::shared_ptr<const Content>;

}  // namespace stfs
