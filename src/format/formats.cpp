#include "format/formats.h"

#include <algorithm>

#include "base/limits.h"
#include "base/text.h"
#include "format/gguf/reader.h"
#include "format/npy/reader.h"
#include "format/pytorch/reader.h"
#include "format/pytorch/writer.h"
#include "format/safetensors/reader.h"
#include "format/safetensors/writer.h"
#include "format/unrecognised.h"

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

}  // namespace stfs
