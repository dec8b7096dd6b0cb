#include "gpu/service/request.h"

#include <algorithm>

#include "base/checked.h"
#include "gpu/failure.h"

namespace stfs::gpu {
namespace {

static_assert(STFS_MAX_RANK == max_rank);

// Far more than any GPU holds, and small enough that no sum of a request's lengths overflows.
constexpr uint64_t longest_copy = uint64_t{1} << 55;

template <class Struct>
Struct read_struct(Bytes input) {
  if (input.size() >= sizeof(uint32_t) && load<uint32_t>(input.data()) != STFS_IOCTL_VERSION) {
    fail(error_version, "the request has version {}, but this mount speaks version {}",
         load<uint32_t>(input.data()), STFS_IOCTL_VERSION);
  }
  if (input.size() != sizeof(Struct)) {
    fail(error_struct_size, "the struct of this command has {} bytes, not {}", sizeof(Struct),
         input.size());
  }
  const auto request = load<Struct>(input.data());
  if (std::ranges::any_of(request.reserved, [](uint32_t word) { return word != 0; })) {
    fail(EINVAL, "a reserved field is not zero");
  }
  return request;
}

const Tensor& array_of(const OpenFile& file, std::string_view what) {
  if (!file.array) fail(EINVAL, "{} is not a tensor, or a view without a format", what);
  return *file.array;
}

void check_range(const OpenFile& file, std::string_view what, uint64_t offset, uint64_t length) {
  if (!fits_inside(offset, length, file.content->size())) {
    fail(error_outside_file, "{} bytes at offset {} do not lie inside {}, which has {}", length,
         offset, what, file.content->size());
  }
  if (length > longest_copy) fail(error_outside_allocation, "no GPU holds {} bytes", length);
}

void resume(CopyRequest& request, const stfs_head& head) {
  for (const CopyRequest::Item& item : request.items) request.total += item.length;
  if (head.error != EINTR) return;
  if (head.done > request.total) {
    fail(EINVAL, "{} bytes cannot be done of a copy of {}", head.done, request.total);
  }
  request.done = head.done;
}

stfs_info parse_info(const Tree& tree, Inode inode, Bytes input) {
  read_struct<stfs_info>(input);
  return info_of(tree.open(inode), "this file");
}

CopyRequest parse_copy(const Tree& tree, Inode inode, Bytes input) {
  const auto copy = read_struct<stfs_gpu_copy>(input);
  const OpenFile file = tree.open(inode);
  array_of(file, "this file");
  check_range(file, "this file", copy.file_offset, copy.length);
  CopyRequest request{copy.gpu, {copy.handle}};
  request.items.push_back({file.content, copy.file_offset, copy.length, copy.device_offset, 0});
  resume(request, copy.head);
  return request;
}

std::string_view path_of(const stfs_gpu_batch& batch, const stfs_gpu_item& item) {
  const std::string_view names(batch.names, sizeof batch.names);
  const size_t end = names.find('\0', item.name);
  if (end == names.npos) fail(EINVAL, "the name at {} does not end inside the batch", item.name);
  return names.substr(item.name, end - item.name);
}

CopyRequest::Item parse_item(const Tree& tree, Inode folder, const stfs_gpu_batch& batch,
                             const stfs_gpu_item& item) {
  if ((item.flags & ~STFS_ITEM_ENDS_FILE) != 0) fail(EINVAL, "unknown flags {:#x}", item.flags);
  if (item.length > 0 && item.handle >= batch.handle_count) {
    fail(error_handle, "there is no handle {} in a batch of {}", item.handle, batch.handle_count);
  }
  const std::string_view path = path_of(batch, item);
  const std::string what = quote(path);
  OpenFile file = tree.open(folder, path);
  expect_dtype(path, code_of(array_of(file, what).dtype()), field_text(item.dtype));
  if (const auto end = checked_add(item.file_offset, item.length); end && item.flags != 0) {
    expect_size(path, file.content->size(), *end);
  }
  check_range(file, what, item.file_offset, item.length);
  return {std::move(file.content), item.file_offset, item.length, item.device_offset, item.handle};
}

CopyRequest parse_batch(const Tree& tree, Inode folder, Bytes input) {
  const auto batch = read_struct<stfs_gpu_batch>(input);
  if (tree.status(folder).type != FileType::folder) fail(ENOTDIR, "a batch is sent to a folder");
  if (batch.item_count > STFS_BATCH_ITEMS || batch.handle_count > STFS_BATCH_HANDLES) {
    fail(E2BIG, "a batch holds {} items and {} handles at most, not {} and {}", STFS_BATCH_ITEMS,
         STFS_BATCH_HANDLES, batch.item_count, batch.handle_count);
  }
  CopyRequest request{batch.gpu, {batch.handles, batch.handles + batch.handle_count}};
  request.items.reserve(batch.item_count);
  for (size_t i = 0; i < batch.item_count; ++i) {
    request.items.push_back(
        for_item(i, [&] { return parse_item(tree, folder, batch, batch.items[i]); }));
  }
  resume(request, batch.head);
  return request;
}

stfs_gpu_device parse_device(Bytes input) {
  const auto device = read_struct<stfs_gpu_device>(input);
  if (device.action > STFS_DEVICE_RELEASE) fail(EINVAL, "there is no action {}", device.action);
  return {success_head(), device.gpu, device.action};
}

}  // namespace

stfs_info info_of(Dtype dtype, const Shape& shape, uint64_t size) {
  stfs_info info{success_head(), size, static_cast<uint32_t>(shape.size()), bits_of(dtype)};
  set_field(info.dtype, code_of(dtype));
  std::ranges::copy(shape, info.shape);
  return info;
}

stfs_info info_of(const OpenFile& file, std::string_view what) {
  const Tensor& array = array_of(file, what);
  return info_of(array.dtype(), array.layout.shape(), file.content->size());
}

bool is_known_command(unsigned command) {
  return _IOC_TYPE(command) == STFS_IOCTL_TYPE && _IOC_DIR(command) == (_IOC_READ | _IOC_WRITE) &&
         _IOC_NR(command) >= _IOC_NR(STFS_IOC_INFO) &&
         _IOC_NR(command) <= _IOC_NR(STFS_IOC_GPU_DEVICE);
}

bool is_gpu_command(unsigned command) {
  return _IOC_NR(command) != _IOC_NR(STFS_IOC_INFO);
}

Request parse_request(const Tree& tree, Inode inode, unsigned command, Bytes input) {
  switch (_IOC_NR(command)) {
    case _IOC_NR(STFS_IOC_INFO): return parse_info(tree, inode, input);
    case _IOC_NR(STFS_IOC_GPU_COPY): return parse_copy(tree, inode, input);
    case _IOC_NR(STFS_IOC_GPU_BATCH): return parse_batch(tree, inode, input);
    default: return parse_device(input);
  }
}

}  // namespace stfs::gpu
