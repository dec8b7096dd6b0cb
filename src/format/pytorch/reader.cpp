#include "format/pytorch/reader.h"

namespace stfs {
namespace {

// A pickle of protocols 2 to 5 starts with its protocol. In protocols 0 and 1, torch's magic
// number is text.
bool is_pickle(std::string_view start) {
  return (start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) ||
         start.starts_with("L119547037146038801333356");
}

}  // namespace

Reader recognise_pytorch(std::string_view start) {
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return read_pytorch_zip;
  if (start.size() >= 512 && start.substr(257).starts_with("ustar")) return read_pytorch_tar;
  return is_pickle(start) ? read_pytorch_stream : nullptr;
}

}  // namespace stfs
