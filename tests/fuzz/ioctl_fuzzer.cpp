// The struct of an ioctl. What is accepted must be safe to carry out without another look.
#include <array>

#include "base/checked.h"
#include "fuzz/fuzzer.h"
#include "gpu/failure.h"
#include "gpu/service/request.h"
#include "support/temporary_folder.h"

namespace stfs::test::ioctl_fuzzer {
namespace {

std::string write_model(const TemporaryFolder& folder) {
  const std::string header = R"({"a.w":{"dtype":"BF16","shape":[6,8],"data_offsets":[0,96]},)"
                             R"("q":{"dtype":"F4","shape":[2,4],"data_offsets":[96,100]},)"
                             R"("e":{"dtype":"U8","shape":[0],"data_offsets":[100,100]}})";
  std::string file;
  append_bytes(file, uint64_t{header.size()});
  return folder.write("model.safetensors", file + header + std::string(100, '7'));
}

void check(const gpu::CopyRequest& request) {
  require(request.items.size() <= STFS_BATCH_ITEMS && request.handles.size() <= STFS_BATCH_HANDLES);
  uint64_t total = 0;
  for (const gpu::CopyRequest::Item& item : request.items) {
    require(fits_inside(item.file_offset, item.length, item.content->size()));
    require(item.length == 0 || item.handle < request.handles.size());
    require(item.content->cost() != Cost::whole_pass);
    std::vector<std::byte> bytes(std::min<uint64_t>(item.length, 300));
    item.content->read(item.file_offset + item.length - bytes.size(), bytes);
    total += item.length;
  }
  require(request.total == total && request.done <= total);
}

// A batch is mostly unused room, in which mutations would be lost. So the input has the counts,
// then four items, then the names.
std::string spread_batch(std::string_view input) {
  std::string batch(sizeof(stfs_gpu_batch), '\0');
  const auto move = [&](size_t to, size_t length) {
    input.remove_prefix(input.copy(&batch[to], length));
  };
  move(0, offsetof(stfs_head, message));
  move(offsetof(stfs_gpu_batch, handle_count), 3 * sizeof(uint32_t));
  move(offsetof(stfs_gpu_batch, items), 4 * sizeof(stfs_gpu_item));
  move(offsetof(stfs_gpu_batch, names), STFS_BATCH_NAMES_SIZE);
  return batch;
}

}  // namespace

// The first byte chooses the command, and the second what it is called on.
void fuzz(std::string_view input) {
  static const TemporaryFolder folder;
  static const Tree tree(write_model(folder), {.nested = true});
  static const Inode inner = tree.lookup(Tree::root, "a").inode;
  static const std::array inodes{Tree::root,
                                 inner,
                                 tree.lookup(inner, "w").inode,
                                 tree.lookup(inner, "w[::-2].T.f64").inode,
                                 tree.lookup(inner, "w.sha256").inode,
                                 tree.lookup(Tree::root, ".slices").inode};
  if (input.size() < 2) return;
  const uint8_t choice = input[0];
  const Inode inode = inodes[static_cast<uint8_t>(input[1]) % inodes.size()];
  const bool is_short_batch = choice == 0;
  const std::string bytes =
      is_short_batch ? spread_batch(input.substr(2)) : std::string(input.substr(2, _IOC_SIZEMASK));
  const unsigned command =
      is_short_batch ? STFS_IOC_GPU_BATCH
                     : _IOC(_IOC_READ | _IOC_WRITE, STFS_IOCTL_TYPE, choice, bytes.size());
  if (!gpu::is_known_command(command)) return;

  gpu::Request request;
  try {
    request = gpu::parse_request(tree, inode, command, bytes_of(bytes));
  } catch (const Error& error) {
    const stfs_head head = gpu::failure_head(error);
    require(head.error > 0 && head.item >= gpu::no_item && head.item < STFS_BATCH_ITEMS);
    require(head.message[0] != '\0' && head.message[STFS_MESSAGE_SIZE - 1] == '\0');
    return;
  }
  try {
    if (const auto* copy = std::get_if<gpu::CopyRequest>(&request)) check(*copy);
  } catch (const Error&) {
    require(false);
  }
}

const Registration registration("ioctl", fuzz);

}  // namespace stfs::test::ioctl_fuzzer
