#include "client/folders.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <filesystem>
#include <fstream>

#include "base/text.h"
#include "catalog/loose/files.h"
#include "gpu/service/request.h"
#include "options/table.h"

namespace stfs::client {
namespace {

struct stat status_of(const Descriptor& file, const std::string& path) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) fail_errno("cannot examine {}", path);
  return status;
}

// statfs says only "FUSE". The mount table has a line such as
// "36 25 0:51 / /mnt/m ro - fuse.safetensors /models/gpt2 ro".
std::string filesystem_type(dev_t device) {
  const std::string number = fmt::format("{}:{}", major(device), minor(device));
  std::ifstream table("/proc/self/mountinfo");
  for (std::string line; std::getline(table, line);) {
    const std::vector<std::string_view> fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (fields.end() - dash > 1 && fields[2] == number) return std::string(dash[1]);
  }
  return "";
}

// Empty if there is none.
std::string attribute_of(const Descriptor& file, const char* name) {
  std::string value(4 * KiB, '\0');
  value.resize(std::max<ssize_t>(fgetxattr(file.get(), name, value.data(), value.size()), 0));
  return value;
}

}  // namespace

MountedFolder::MountedFolder(std::string path) : path_(std::move(path)) {
  fd_.reset(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!fd_) fail_errno("cannot open {}", path_);
}

bool MountedFolder::is_at(const std::string& path) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  return std::filesystem::is_directory(real, error) &&
         real.native().find("/.virtual/export/") == std::string::npos &&
         access(path.c_str(), R_OK) == 0 && MountedFolder(path).is_ours();
}

// Whoever hands the daemon a descriptor of /dev/fuse chooses the type, and may give no subtype.
bool MountedFolder::is_ours() const {
  const std::string type = filesystem_type(status_of(fd_, path_).st_dev);
  return type == "fuse.safetensors" || (type == "fuse" && gets_ioctls());
}

// Even a refusal fills in the version.
bool MountedFolder::gets_ioctls() const {
  stfs_info info{};
  ::ioctl(fd_.get(), STFS_IOC_INFO, &info);
  return info.head.version != 0;
}

stfs_info MountedFolder::describe(const std::string& path) const {
  try {
    return ModelAccess::describe(path);
  } catch (const Error& error) {
    if (error.code() != EOPNOTSUPP) throw;
  }
  return describe_by_attributes(path);
}

// A view with a format has these attributes too, for the array inside it.
stfs_info MountedFolder::describe_by_attributes(const std::string& path) const {
  const Descriptor opened = path.empty() ? Descriptor() : open_file(path, 0);
  const Descriptor& file = opened ? opened : fd_;
  const std::string whole = full_path(path);
  const std::optional<Dtype> dtype = parse_dtype(attribute_of(file, "user.dtype"));
  const std::optional<Shape> shape = parse_shape(attribute_of(file, "user.shape"));
  const bool has_format = std::ranges::any_of(format_words, [&](const char* word) {
    return whole.ends_with(word) && !attribute_of(file, "user.name").ends_with(word);
  });
  const uint64_t size = status_of(file, whole).st_size;
  if (!dtype || !shape || has_format || byte_count(*dtype, *shape) != size)
    fail(EINVAL, "{} is not a tensor, or a view without a format", whole);
  return gpu::info_of(*dtype, *shape, size);
}

// The content holds no descriptor, since a model can have more tensors than a process may open
// files. A direct read is the fastest, and leaves no second copy of the model in the page cache.
ContentPtr MountedFolder::open(const std::string& path, std::optional<uint64_t> size) const {
  if (!size) size = status_of(open_file(path, 0), full_path(path)).st_size;
  return make_content(*size, Cost::stored, [this, path](uint64_t offset, MutableBytes out) {
    const Descriptor fd = open_file(path, O_DIRECT);
    while (!out.empty()) {
      const ssize_t count =
          TEMP_FAILURE_RETRY(pread(fd.get(), out.data(), out.size(), static_cast<off_t>(offset)));
      if (count < 0) fail_errno("cannot read {}", full_path(path));
      if (count == 0) fail(EIO, "cannot read {}: it ends early", full_path(path));
      offset += count;
      out = out.subspan(count);
    }
  });
}

void MountedFolder::ioctl(const std::string& path, unsigned command, stfs_head& head) const {
  const Descriptor file = path.empty() ? Descriptor() : open_file(path, 0);
  if (::ioctl(file ? file.get() : fd_.get(), command, &head) == 0 || errno == head.error) return;
  if (errno != ENOTTY && errno != ENOSYS) fail_errno("{} does not answer", full_path(path));
  if (is_ours_.get()) fail(EOPNOTSUPP, "this sandbox passes no ioctl on to the mount");
  fail(ENOTTY, "{} is not in a safetensors-fs mount", full_path(path));
}

Descriptor MountedFolder::open_file(const std::string& path, int flags) const {
  Descriptor fd(openat(fd_.get(), path.c_str(), O_RDONLY | O_CLOEXEC | flags));
  if (!fd) fail_errno("cannot open {}", full_path(path));
  return fd;
}

std::string MountedFolder::full_path(const std::string& path) const {
  return path.empty() ? path_ : path_ + "/" + path;
}

stfs_info SourceFolder::describe(const std::string& path) const {
  return gpu::info_of(tree_.open(Tree::root, path), quote(path));
}

ContentPtr SourceFolder::open(const std::string& path, std::optional<uint64_t> /*size*/) const {
  return tree_.open(Tree::root, path).content;
}

void SourceFolder::ioctl(const std::string& /*path*/, unsigned /*command*/,
                         stfs_head& /*head*/) const {
  fail(EOPNOTSUPP, "the model is not mounted, so there is no daemon");
}

std::unique_ptr<ModelAccess> open_folder(const std::string& source, const std::string& options) {
  if (!MountedFolder::is_at(source))
    return std::make_unique<SourceFolder>(source, parse_tree_options({&options, 1}));
  if (!options.empty())
    fail(EINVAL, "{} is mounted, and takes no options; give them to the mount instead", source);
  return std::make_unique<MountedFolder>(source);
}

}  // namespace stfs::client
