#include "format/signature.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "format/json/encoding.h"
#include "format/limits.h"

namespace stfs {
namespace {

constexpr size_t sample_size = 1024;

struct Foreign {
  std::string_view magic;
  std::string_view explanation;
};

constexpr std::array<Foreign, 9> foreign_formats{{
    {"version https://git-lfs",
     "a Git LFS pointer, not the weights; run 'git lfs pull' in its repository"},
    {"GGUF", "a GGUF file; use the model's safetensors or PyTorch weights instead"},
    {"\x89HDF", "an HDF5 file; use the model's safetensors or PyTorch weights instead"},
    {"\x93NUMPY", "a NumPy array; read it with numpy.load"},
    {"\x1F\x8B", "compressed with gzip; unpack it first"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it first"},
    {"\xFD"
     "7zXZ",
     "compressed with xz; unpack it first"},
    {"BZh", "compressed with bzip2; unpack it first"},
    {"7z\xBC\xAF", "a 7-Zip archive; unpack it first"},
}};

// The length that the first eight bytes give, if a JSON object may follow them.
std::optional<uint64_t> claimed_header_size(std::string_view start) {
  if (start.size() < sizeof(uint64_t)) return std::nullopt;
  const auto size = load<uint64_t>(start.data());
  const std::string_view header = trim(start.substr(sizeof(uint64_t)));
  return header.empty() || header.starts_with('{') ? std::optional(size) : std::nullopt;
}

// Protocols 2 to 5 say so. In protocols 0 and 1, torch's magic number is text.
bool is_pickle(std::string_view start) {
  return (start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) ||
         start.starts_with("L119547037146038801333356");
}

}  // namespace

FileKind identify(const Source& source) {
  const std::string& path = source.path();
  if (source.size() == 0) fail(EINVAL, "{} is empty; download or save it again", path);
  const std::string sample = source.read_string(0, std::min<uint64_t>(source.size(), sample_size));
  const std::string_view start = sample;

  // First, because the length can look like the start of any other format.
  const std::optional<uint64_t> header_size = claimed_header_size(start);
  if (header_size && *header_size <= max_header_size) return FileKind::safetensors;

  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return FileKind::zip;
  if (start.size() >= 512 && start.substr(257).starts_with("ustar")) return FileKind::tar;
  if (is_pickle(start)) return FileKind::pickle;
  for (const auto& [magic, explanation] : foreign_formats) {
    if (start.starts_with(magic)) fail(EINVAL, "{} is {}", path, explanation);
  }
  // No text has a length this small, since that takes zero bytes in a row.
  if (header_size && *header_size < (uint64_t{1} << 48)) return FileKind::safetensors;

  const std::string text = json::to_utf8(sample);
  if (trim(text).starts_with('{') || trim(text).starts_with('[')) return FileKind::json;
  if (trim(text).starts_with('<')) {
    fail(EINVAL,
         "{} is an HTML or XML page, not a model; check the address and your access, and "
         "download it again",
         path);
  }
  fail(EINVAL,
       "{} is not a safetensors or PyTorch file, or is cut short: it has {} and starts with {}; "
       "check that it is the right file, and download it again",
       path, plural(source.size(), "byte"), quote(printable(start.substr(0, 24))));
}

}  // namespace stfs
