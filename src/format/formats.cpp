#include "format/formats.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/unicode.h"
#include "format/gguf/reader.h"
#include "format/npy/npy.h"
#include "format/pytorch/reader.h"
#include "format/pytorch/writer.h"
#include "format/safetensors/safetensors.h"
#include "json/encoding.h"

namespace stfs {
namespace {

constexpr auto safetensors_extensions = std::to_array<std::string_view>({"safetensors", "sft"});
constexpr auto pytorch_extensions = std::to_array<std::string_view>({"bin", "pt", "pth", "ckpt"});
constexpr auto gguf_extensions = std::to_array<std::string_view>({"gguf"});

// Safetensors must be asked first: it starts with a length, which can look like any magic number.
// NumPy comes before PyTorch, which takes every zip.
constexpr std::array formats{
    WeightFormat{
        "safetensors", safetensors_extensions, recognise_safetensors,
        FormatWriter{.unsupported_reason = safetensors_unsupported_reason,
                     .write = make_safetensors,
                     .header_cost = safetensors_header_cost,
                     .max_header = max_safetensors_header,
                     .has_metadata = true,
                     .file_names = {"model.safetensors", "diffusion_pytorch_model.safetensors",
                                    "adapter_model.safetensors", "open_clip_model.safetensors"}}},
    WeightFormat{"numpy", {}, recognise_numpy},
    WeightFormat{"pytorch", pytorch_extensions, recognise_pytorch,
                 FormatWriter{.unsupported_reason = pytorch_unsupported_reason,
                              .write = make_pytorch,
                              .header_cost = pytorch_header_cost,
                              .max_header = max_header_size,
                              .has_aliases = true,
                              .file_names = {"pytorch_model.bin", "diffusion_pytorch_model.bin",
                                             "adapter_model.bin", "open_clip_pytorch_model.bin"}}},
    WeightFormat{"gguf", gguf_extensions, recognise_gguf, std::nullopt, true, mark_outer_scales},
};

std::string first_bytes(const Source& source) {
  return source.read_string(0, std::min(source.size(), KiB));
}

const WeightFormat* format_of(std::string_view start) {
  for (const WeightFormat& format : formats) {
    if (format.recognise(start) != nullptr) return &format;
  }
  return nullptr;
}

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

bool starts_like_json(std::string_view start) {
  const std::string text = json::to_utf8(std::string(start));
  return !oversized_header(start) && (trim(text).starts_with('{') || trim(text).starts_with('['));
}

}  // namespace

std::span<const WeightFormat> weight_formats() {
  return formats;
}

const WeightFormat* format_with_extension(std::string_view extension) {
  const std::string lower = lower_case(extension);
  for (const WeightFormat& format : formats) {
    if (std::ranges::count(format.extensions, lower) > 0) return &format;
  }
  return nullptr;
}

bool is_weight_file(const Source& source) {
  return format_of(first_bytes(source)) != nullptr;
}

bool is_json_text(const Source& source) {
  const std::string start = first_bytes(source);
  return format_of(start) == nullptr && starts_like_json(start);
}

WeightFile read_weight_file(SourcePtr source, bool partial, Reserve& reserve) {
  WeightFile file = read_weight_file_or_rank(std::move(source), partial, reserve);
  if (file.shares.empty()) return file;
  fail_damaged("{} is one rank's part of a distributed checkpoint; name it as a SOURCE of its own",
               file.source->path());
}

WeightFile read_weight_file_or_rank(SourcePtr source, bool partial, Reserve& reserve) {
  WeightFile file{std::move(source)};
  // A server may be mended, and its wrong bytes must then not come from our cache.
  try {
    const std::string start = first_bytes(*file.source);
    file.format = format_of(start);
    if (file.format == nullptr) refuse_unrecognised(*file.source, start);
    Findings findings(file.findings, partial);
    file.format->recognise(start)(file, findings, reserve);
    if (findings.saw_damage()) file.source->drop_cached_bytes();
  } catch (const Damage&) {
    file.source->drop_cached_bytes();
    throw;
  }
  file.source->verify();
  return file;
}

void report_trailing_bytes(const Source& source, uint64_t end, std::string_view what,
                           Findings& findings) {
  const uint64_t count = source.size() - end;
  if (count == 0) return;
  const std::string start = source.read_string(end, std::min(count, KiB));
  constexpr size_t shortest_file = 10;
  if (count < shortest_file || format_of(start) == nullptr) {
    return findings.warn("{}: ignoring {} after {}", source.path(), plural(count, "byte"), what);
  }
  findings.omit(
      "{}: ignoring {} after {}, where another file of weights starts; shards cannot be joined "
      "with cat, so mount the folder that holds them",
      source.path(), plural(count, "byte"), what);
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
