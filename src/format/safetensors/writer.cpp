#include "format/safetensors/safetensors.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "content/joined.h"
#include "format/tensor_list.h"

namespace stfs {
namespace {

bool needs_no_escape(std::string_view text) {
  return is_printable_ascii(text, '"', '\\');
}

uint64_t digit_count(uint64_t number) {
  uint64_t digits = 1;
  for (; number >= 10; number /= 10) ++digits;
  return digits;
}

// A JSON string. An export's bytes never change between releases, so no library spells this:
// RapidJSON would write a line end as \n, where version 1 has \u000a.
std::string header_string(std::string_view text) {
  if (needs_no_escape(text)) return fmt::format("\"{}\"", text);
  std::string result = "\"";
  while (!text.empty()) {
    const Character character = take_character(text);
    if (!character.code || character.is_control()) {
      result += fmt::format("\\u{:04x}", uint32_t{character.code.value_or(0xFFFD)});
    } else {
      result.append(is_one_of(character.bytes, {"\"", "\\"}) ? "\\" : "").append(character.bytes);
    }
  }
  return result + '"';
}

// The widest elements come first, which leaves every tensor aligned with no padding.
TensorList in_file_order(const TensorList& tensors) {
  struct Rank {
    unsigned bits;
    uint32_t position;
    std::string_view name;
  };
  std::vector<Rank> ranks(tensors.count);
  for (uint32_t i = 0; i < ranks.size(); ++i) {
    const NamedTensor named = tensors.at(i);
    ranks[i] = {bits_of(named.tensor.dtype()), i, named.name};
  }
  std::sort(ranks.begin(), ranks.end(), [](const Rank& a, const Rank& b) {
    return a.bits != b.bits ? a.bits > b.bits : a.name < b.name;
  });
  std::vector<uint32_t> order(ranks.size());
  for (size_t i = 0; i < ranks.size(); ++i) order[i] = ranks[i].position;
  return {tensors.count,
          [at = tensors.at, order = std::move(order)](size_t i) { return at(order[i]); }};
}

// What follows the header.
class Data final : public JoinedContent {
 public:
  static std::shared_ptr<Data> of(TensorList tensors) {
    Cost cost = Cost::stored;
    Offsets offsets(tensors.count, [&](size_t i) {
      const Tensor tensor = tensors.at(i).tensor;
      cost = std::max(cost, cost_of(tensor));
      return tensor.size();
    });
    return std::make_shared<Data>(std::move(tensors), std::move(offsets), cost);
  }

  Data(TensorList tensors, Offsets offsets, Cost cost)
      : JoinedContent(std::move(offsets)), contents_(std::move(tensors)), cost_(cost) {}

  Cost cost() const override { return cost_; }

  // A tensor's member of the header.
  std::string entry(size_t i) const {
    const NamedTensor named = contents_.tensors().at(i);
    return fmt::format(R"({}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                       header_string(named.name), code_of(named.tensor.dtype()),
                       bracketed(named.tensor.layout.shape()), offsets().start(i),
                       offsets().start(i + 1));
  }

 private:
  ContentPtr part(size_t i) const override { return contents_.at(i); }

  TensorContents contents_;
  Cost cost_;
};

std::string metadata_entry(const MetadataView& metadata) {
  std::string members;
  for (const auto& [key, value] : metadata) {
    members += fmt::format("{}{}:{}", members.empty() ? "" : ",", header_string(key),
                           header_string(value));
  }
  return metadata.empty() ? "" : R"("__metadata__":{)" + members + "}";
}

}  // namespace

std::string_view safetensors_unsupported_reason(std::string_view name, Dtype dtype,
                                                std::span<const uint64_t> /*shape*/) {
  if (is_block_type(dtype)) return blocks_need_dequantize;
  if (dtype == Dtype::c128) return "safetensors has no C128";
  if (name == "__metadata__") return "safetensors reserves that name";
  return is_utf8(name) ? "" : "its name is not UTF-8";
}

uint64_t safetensors_header_cost(std::string_view name, std::span<const uint64_t> shape,
                                 uint64_t data_size) {
  constexpr std::string_view frame = R"(,"":{"dtype":"F8_E4M3FNUZ","shape":[],"data_offsets":[,]})";
  uint64_t cost = frame.size() + 2 * digit_count(data_size);
  for (const uint64_t length : shape) cost += digit_count(length) + 1;
  return cost + (needs_no_escape(name) ? name.size() : header_string(name).size());
}

ContentPtr make_safetensors(const TensorList& tensors, const MetadataView& metadata) {
  const auto data = Data::of(in_file_order(tensors));
  const std::string opening = "{" + metadata_entry(metadata);
  const ContentPtr entries =
      make_lines(tensors.count, [data, is_bare = metadata.empty()](size_t i) {
        return (i == 0 && is_bare ? "" : ",") + data->entry(i);
      });
  const uint64_t unclosed = opening.size() + entries->size();
  const uint64_t header_size = round_up(unclosed + 1, 8);
  if (header_size > max_safetensors_header) {
    fail(EFBIG,
         "its header would have {} bytes, but the safetensors library reads at most {}; leave out "
         "the largest names or metadata",
         header_size, max_safetensors_header);
  }
  std::string closing = "}";
  closing.resize(header_size - unclosed, ' ');
  std::string length;
  append_bytes(length, header_size);
  return make_joined({make_literal(length + opening), entries, make_literal(closing), data});
}

ContentPtr make_single_safetensors(std::string_view name, const Tensor& tensor) {
  if (const auto reason = safetensors_unsupported_reason(name, tensor.dtype(), {});
      !reason.empty()) {
    fail(EINVAL, "{} has no .safetensors form: {}", quote(name), reason);
  }
  const auto only = [kept = std::string(name), tensor](size_t) {
    return NamedTensor{kept, tensor};
  };
  return make_safetensors({1, only}, {});
}

}  // namespace stfs
