#include "gpu/failure.h"

#include <algorithm>

#include "base/unicode.h"

namespace stfs::gpu {

Failure::Failure(const stfs_head& head)
    : Failure(head.error, std::string(field_text(head.message)), head.cuda_error, head.item) {}

Failure::Failure(const std::exception& error, int item)
    : Failure(code_of(error), message_of(error), 0, item) {
  if (const auto* failure = dynamic_cast<const Failure*>(&error))
    cuda_error_ = failure->cuda_error_;
}

stfs_head success_head(uint64_t done) {
  return {.version = STFS_IOCTL_VERSION, .item = no_item, .done = done};
}

stfs_head failure_head(const std::exception& error) noexcept {
  stfs_head head{STFS_IOCTL_VERSION, code_of(error), 0, no_item};
  if (const auto* failure = dynamic_cast<const Failure*>(&error)) {
    head.cuda_error = failure->cuda_error();
    head.item = failure->item();
  }
  try {
    set_field(head.message, printable(message_of(error)));
  } catch (const std::bad_alloc& no_memory) {
    set_field(head.message, message_of(no_memory));
  }
  return head;
}

void set_field(std::span<char> field, std::string_view text) {
  const size_t length = text.copy(field.data(), field.size() - 1);
  std::ranges::fill(field.subspan(length), '\0');
}

std::string_view field_text(std::span<const char> field) {
  const std::string_view text(field.data(), field.size());
  return text.substr(0, text.find('\0'));
}

}  // namespace stfs::gpu
