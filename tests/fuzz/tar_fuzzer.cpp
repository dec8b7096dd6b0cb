// A tar checkpoint, through to the bytes of its tensors and its exports.
#include <numeric>

#include "fuzz/checkpoint.h"

namespace stfs::test::tar_fuzzer {
namespace {

// A mutated header would hardly ever get past its checksum.
void mend_checksums(std::string& archive) {
  constexpr size_t block = 512, magic = 257, checksum = 148;
  for (size_t at = 0; at + block <= archive.size(); at += block) {
    if (archive.compare(at + magic, 5, "ustar") != 0) continue;
    archive.replace(at + checksum, 8, 8, ' ');
    const auto* header = reinterpret_cast<const unsigned char*>(&archive[at]);
    archive.replace(at + checksum, 7,
                    fmt::format("{:07o}", std::accumulate(header, header + block, 0)));
  }
}

}  // namespace

void fuzz(std::string_view input) {
  std::string archive(input);
  if (input.size() % 7 != 0) mend_checksums(archive);
  mount_and_read(archive);
}

const Registration registration("tar", fuzz);

}  // namespace stfs::test::tar_fuzzer
