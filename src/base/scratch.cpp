#include "base/scratch.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "base/checked.h"

namespace stfs {
namespace {

struct alignas(64) CacheLine {
  std::byte bytes[64];
};

struct Buffer {
  std::unique_ptr<CacheLine[]> lines;
  size_t count = 0;
};

// Loans are scoped, so they nest: the buffers form a stack.
thread_local std::vector<Buffer> buffers;
thread_local size_t on_loan = 0;

}  // namespace

Scratch::Scratch(size_t size) {
  if (on_loan == buffers.size()) buffers.emplace_back();
  Buffer& buffer = buffers[on_loan];
  const size_t count = std::max<size_t>(divide_up(size, sizeof(CacheLine)), 1);
  if (buffer.count < count) buffer = {std::make_unique_for_overwrite<CacheLine[]>(count), count};
  bytes_ = {reinterpret_cast<std::byte*>(buffer.lines.get()), size};
  ++on_loan;
}

Scratch::~Scratch() {
  --on_loan;
}

}  // namespace stfs
