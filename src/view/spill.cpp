#include "view/spill.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "base/descriptor.h"
#include "base/error.h"

namespace stfs {
namespace {

// /tmp is often memory.
const char* spill_folder() {
  const char* chosen = secure_getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
}

Descriptor open_unnamed_file() {
  return Descriptor(open(spill_folder(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
}

}  // namespace

bool can_spill(uint64_t size) {
  const Descriptor file = open_unnamed_file();
  struct statvfs room {};
  return file && fstatvfs(file.get(), &room) == 0 && size <= room.f_bavail / 4 * room.f_frsize;
}

// The blocks are reserved, since a full disk would otherwise raise SIGBUS.
std::shared_ptr<Pages> make_spill(uint64_t size) {
  const Descriptor file = open_unnamed_file();
  if (file) errno = posix_fallocate(file.get(), 0, static_cast<off_t>(size));
  if (errno != 0) fail_errno("cannot keep a transposed tensor in {}", spill_folder());
  return std::make_shared<Pages>(size, file.get());
}

}  // namespace stfs
