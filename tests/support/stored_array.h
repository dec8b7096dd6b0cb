// An array in a file of its own, and the reading of contents.
#pragma once

#include "content/content.h"
#include "io/local/local_source.h"
#include "support/temporary_folder.h"
#include "view/steps.h"
#include "view/stored_elements.h"

namespace stfs::test {

class StoredArray {
 public:
  // One byte comes first, so that the elements are unaligned.
  StoredArray(Dtype dtype, const Shape& shape, std::string_view bytes, IoMode io = IoMode::mmap)
      : source_(folder_.write("array", std::string("#").append(bytes)), io),
        tensor_{std::make_shared<StoredElements>(source_, 1, dtype), Layout::row_major(shape)} {}

  const std::string& path() const { return source_.path(); }

  Tensor view(std::string_view steps = "") const {
    return apply_steps(tensor_, parse_view(steps).steps);
  }

 private:
  TemporaryFolder folder_;
  LocalSource source_;
  Tensor tensor_;
};

template <class T>
std::string bytes_from(std::initializer_list<T> values) {
  return std::string(text_of(std::as_bytes(std::span(values))));
}

inline std::string read_range(const Content& content, uint64_t offset, size_t length) {
  std::string bytes(length, '?');
  content.read(offset, mutable_bytes_of(bytes));
  return bytes;
}

inline std::string read_whole(const Content& content) {
  return read_range(content, 0, content.size());
}

}  // namespace stfs::test
