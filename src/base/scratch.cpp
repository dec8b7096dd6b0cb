#include "base/scratch.h"

#include <pthread.h>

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
thread_local size_t on_loan = 0;
using Buffers = std::vector<Buffer>;

// Not thread_local: glibc aborts if it has no memory to register such a variable's destructor.
Buffers& buffers_of_this_thread() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    const auto destroy = [](void* buffers) { delete static_cast<Buffers*>(buffers); };
    if (pthread_key_create(&made, destroy) != 0) throw std::bad_alloc();
    return made;
  }();
  if (void* buffers = pthread_getspecific(key)) return *static_cast<Buffers*>(buffers);
  auto buffers = std::make_unique<Buffers>();
  if (pthread_setspecific(key, buffers.get()) != 0) throw std::bad_alloc();
  return *buffers.release();
}

}  // namespace

Scratch::Scratch(size_t size) {
  Buffers& buffers = buffers_of_this_thread();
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
