#include "format/unrecognised.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/unicode.h"
#include "format/safetensors/reader.h"
#include "json/encoding.h"

namespace stfs {
namespace {

struct Signature {
  std::string_view magic;
  const char* nature;
  const char* advice;
};

constexpr const char* use_other_weights = "use the model's safetensors or PyTorch weights instead";
constexpr const char* old_ggml = "a GGML file, the format before GGUF";
constexpr const char* convert_old_ggml = "use the model's GGUF or safetensors weights instead";

constexpr auto foreign_formats = std::to_array<Signature>({
    {"lmgg", old_ggml, convert_old_ggml},
    {"fmgg", old_ggml, convert_old_ggml},
    {"tjgg", old_ggml, convert_old_ggml},
    {"\x89HDF", "an HDF5 file", use_other_weights},
    {"\x1F\x8B", "compressed with gzip", "unpack it first"},
    {"\x28\xB5\x2F\xFD", "compressed with zstd", "unpack it first"},
    {"\3757zXZ", "compressed with xz", "unpack it first"},
    {"BZh", "compressed with bzip2", "unpack it first"},
    {"7z\xBC\xAF", "a 7-Zip archive", "unpack it first"},
});

// No text starts with a length this small, since that takes zero bytes in a row.
std::optional<uint64_t> oversized_header(std::string_view start) {
  const std::optional<uint64_t> size = claimed_header_size(start);
  return size && *size < (uint64_t{1} << 48) ? size : std::nullopt;
}

}  // namespace

bool starts_like_json(std::string_view start) {
  const std::string text = json::to_utf8(std::string(start));
  return !oversized_header(start) && (trim(text).starts_with('{') || trim(text).starts_with('['));
}

void refuse_unrecognised(const Source& source, std::string_view start) {
  const std::string& path = source.path();
  if (start.empty()) fail_damaged("{} is empty; download or save it again", path);
  if (start.starts_with("version https://git-lfs")) {
    fail_damaged("{} is a Git LFS pointer, not the weights; run 'git lfs pull' in its repository",
                 path);
  }
  for (const auto& [magic, nature, advice] : foreign_formats) {
    if (start.starts_with(magic)) throw ForeignFile(path, nature, advice);
  }
  if (const auto size = oversized_header(start)) check_header_size(path, "header", *size);

  const std::string text = json::to_utf8(std::string(start.substr(0, 120)));
  if (starts_like_json(start)) {
    fail_damaged(
        "{} is JSON text, such as a server's error page, not a model: it starts with {}; check the "
        "address and your access, and download it again",
        path, quote(trim(text)));
  }
  if (trim(text).starts_with('<')) {
    fail_damaged(
        "{} is an HTML or XML page, not a model; check the address and your access, and "
        "download it again",
        path);
  }
  const std::string advice = fmt::format(
      "it has {} and starts with {}. Check that it is the right file, and that it is not "
      "cut short or damaged",
      plural(source.size(), "byte"), quote(printable(start.substr(0, 24))));
  const std::string nature = "not a safetensors or PyTorch file, nor GGUF";
  // A download that set its space aside and then stopped is all zeros, and is no foreign format.
  if (start.find_first_not_of('\0') == start.npos)
    fail_damaged("{} is {}; {}", path, nature, advice);
  throw ForeignFile(path, nature, advice);
}

}  // namespace stfs
