// How a GPU request fails: its errnos, an Error with a CUDA code and a batch index, the conversion
// to and from `stfs_head`, and the checks of a file that the daemon and the client share.
#pragma once

#include <span>
#include <string_view>

#include "base/error.h"
#include "base/text.h"
#include "ioctl/safetensors_fs_ioctl.h"

namespace stfs::gpu {

inline constexpr int no_item = -1;

// Each cause has an errno of its own. These are the ones whose names do not speak for themselves.
inline constexpr int error_version = EPROTO;
inline constexpr int error_struct_size = EMSGSIZE;
inline constexpr int error_outside_file = ERANGE;
inline constexpr int error_outside_allocation = EOVERFLOW;
inline constexpr int error_other_size = EBADE;
inline constexpr int error_other_dtype = EMEDIUMTYPE;
inline constexpr int error_handle = EBADR;
inline constexpr int error_no_driver = ELIBACC;
inline constexpr int error_device_full = ENOSPC;
inline constexpr int error_cuda = EREMOTEIO;
inline constexpr int error_worker_died = ECONNRESET;

class Failure : public Error {
 public:
  Failure(int code, const std::string& message, int cuda_error = 0, int item = no_item)
      : Error(code, message), cuda_error_(cuda_error), item_(item) {}
  explicit Failure(const stfs_head& head);
  // Copies `error`, and blames this item of a batch.
  Failure(const std::exception& error, int item);

  int cuda_error() const { return cuda_error_; }
  int item() const { return item_; }

 private:
  int cuda_error_;
  int item_;
};

// Runs `work`. If it fails, the Failure blames this item of a batch.
template <class Work>
auto for_item(size_t item, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Failure(error, static_cast<int>(item));
  }
}

stfs_head success_head(uint64_t done = 0);
stfs_head failure_head(const std::exception& error) noexcept;

// Fixed-size text fields. Writing cuts the text if it must, and pads with at least one zero byte.
void set_field(std::span<char> field, std::string_view text);
std::string_view field_text(std::span<const char> field);

// Fails unless the file has the size that the caller expects.
inline void expect_size(std::string_view path, uint64_t size, uint64_t expected) {
  if (size == expected) return;
  fail(error_other_size, "{} has {} bytes, but {} were expected", quote(path), size, expected);
}

// An empty `expected` takes any dtype.
inline void expect_dtype(std::string_view path, std::string_view dtype, std::string_view expected) {
  if (expected.empty() || dtype == expected) return;
  fail(error_other_dtype, "{} is {}, but {} was expected", quote(path), dtype, expected);
}

}  // namespace stfs::gpu
