// A quantised model: its config, a line break, and a line for each tensor, such as
// "l.weight F8_E4M3 3 4". Text after a "=" there is the tensor's data; the rest is zeros.
#include <charconv>

#include "base/text.h"
#include "catalog/edits.h"
#include "export/config.h"
#include "fuzz/fuzzer.h"
#include "json/writer.h"
#include "support/memory_models.h"
#include "view/tensor_content.h"

namespace stfs::test::quantised_fuzzer {
namespace {

std::string weight_file(std::span<const std::string_view> lines) {
  json::CompactWriter header;
  header.begin_object();
  std::string data;
  for (const std::string_view line : lines) {
    const size_t equals = std::min(line.find('='), line.size());
    const std::vector<std::string_view> words = split(line.substr(0, equals), ' ');
    const std::optional<Dtype> dtype = words.size() > 1 ? dtype_from_code(words[1]) : std::nullopt;
    if (!dtype) continue;
    Shape shape;
    for (const std::string_view word : std::span(words).subspan(2)) {
      std::from_chars(word.begin(), word.end(), shape.emplace_back());
    }
    const uint64_t size = byte_count(*dtype, shape).value_or(MiB);
    if (size > 16 * KiB) continue;
    const Shape offsets{data.size(), data.size() + size};
    header.key(words[0]).begin_object().field("dtype", words[1]).field("shape", shape);
    header.field("data_offsets", offsets).end_object();
    data.append(line.substr(std::min(equals + 1, line.size()))).resize(offsets[1]);
  }
  const std::string text = header.end_object().take();
  std::string bytes;
  append_bytes<uint64_t>(bytes, text.size());
  return bytes + text + data;
}

}  // namespace

void fuzz(std::string_view input) {
  const std::vector<std::string_view> lines = split(input, '\n');
  const std::string config(lines[0]);
  if (const std::optional<std::string> edited = updated_config(config, {Dtype::f16, true})) {
    require(updated_config(*edited, {}).has_value());
  }
  const MemoryFiles files{{"config.json", {config}},
                          {"model.safetensors", {weight_file(std::span(lines).subspan(1))}}};
  // The edits of stored codes, and the trial that words their advice.
  apply_edits(load_folder(files, {.partial = true}),
              {.judges_values = input.size() % 2 == 0, .dtype = Dtype::f16});
  const Catalog catalog = apply_edits(load_folder(files, {.partial = true}), {.dequantise = true});
  for (const Entry& entry : catalog.entries) {
    if (entry.quantisation().empty()) continue;
    Tensor tensor = entry.tensor();
    read_ends(TensorContent(tensor));
    tensor.layout.reverse_axes();
    read_ends(TensorContent(tensor));
  }
}

const Registration registration("quantised", fuzz);

}  // namespace stfs::test::quantised_fuzzer
