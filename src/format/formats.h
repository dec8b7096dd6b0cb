// The table of weight formats, and the way from a file's first bytes to its reader, or to a
// refusal. A format is a folder beside this file, and a row in formats.cpp.
#pragma once

#include <array>
#include <optional>

#include "content/content.h"
#include "format/budget.h"
#include "format/tensor_list.h"
#include "format/weight_file.h"
#include "io/source.h"

namespace stfs {

// Fills in a file whose source is open. It reads no tensor data, and runs nothing.
using Reader = void (*)(WeightFile& file, Findings& findings, Reserve& reserve);

// The libraries that load a model's folder. Each looks for file names of its own.
enum class Library { transformers, diffusers, peft, open_clip };
inline constexpr size_t library_count = 4;

struct FormatWriter {
  // Why the format cannot hold this tensor; empty if it can.
  std::string_view (*unsupported_reason)(std::string_view name, Dtype dtype,
                                         std::span<const uint64_t> shape);
  ContentPtr (*write)(const TensorList& tensors, const MetadataView& metadata);
  // At most what a tensor adds to the header of a file with `data_size` bytes of tensors.
  uint64_t (*header_cost)(std::string_view name, std::span<const uint64_t> shape,
                          uint64_t data_size);
  // The largest header that every reader of the format accepts. Past it, `write` fails with EFBIG.
  uint64_t max_header;
  bool has_metadata;
  bool has_aliases;
  std::array<std::string_view, library_count> file_names;

  std::string_view file_name(Library library) const {
    return file_names[static_cast<size_t>(library)];
  }
};

struct WeightFormat {
  std::string_view name;  // As in .export/NAME.
  // What the folder rules look for. Without extensions, the format's files count only
  // as loose tensors.
  std::span<const std::string_view> extensions;
  // The reader for a file that starts with these bytes, or null if it is not of this format.
  Reader (*recognise)(std::string_view start);
  std::optional<FormatWriter> writer;
  // Each file or numbered set is a whole model, and needs no config and no index.
  bool is_whole_model = false;
  // Settles what depends on all the files of a component. It may be null.
  void (*join)(std::span<WeightFile> files) = nullptr;
};

// In order of preference, so pointers to the rows compare by it.
std::span<const WeightFormat> weight_formats();

// Null if there is none. `extension` has no dot, and may be in any case.
const WeightFormat* format_with_extension(std::string_view extension);

// A file is judged by its first bytes, and never by its name.
bool is_weight_file(const Source& source);
bool is_json_text(const Source& source);
WeightFile read_weight_file(SourcePtr source, bool partial, Reserve& reserve);
// The same, for a caller that joins the file's `shares`. To any other caller they are damage.
WeightFile read_weight_file_or_rank(SourcePtr source, bool partial, Reserve& reserve);

// For a reader that has reached `end`, the end of `what`. Another file there, as `cat` leaves when
// it joins shards, is an omission. Any other bytes are only odd.
void report_trailing_bytes(const Source& source, uint64_t end, std::string_view what,
                           Findings& findings);

// Says what a file is instead, when no format recognises it. `start` is the file's first bytes.
[[noreturn]] void refuse_unrecognised(const Source& source, std::string_view start);

}  // namespace stfs
