#include "client/gpu_check/sample.h"

#include <algorithm>
#include <fstream>
#include <random>

#include "base/checked.h"
#include "base/error.h"
#include "json/writer.h"
#include "tensor/dtype.h"

namespace stfs::gpu_check {
namespace {

constexpr uint64_t rows = 1500;
constexpr uint64_t columns = 2048;
constexpr size_t small_count = 300;

struct Stored {
  std::string name;
  const char* dtype;
  Shape shape;

  uint64_t size() const { return byte_count(dtype_from_code(dtype).value(), shape).value(); }
};

std::vector<Stored> plan(uint64_t large_size) {
  std::vector<Stored> tensors{{"large", "U8", {large_size}},
                              {"matrix", "BF16", {rows, columns}},
                              {"scalar", "F32", {}},
                              {"empty", "F32", {0, 3}}};
  for (uint64_t i = 0; i < small_count; ++i) {
    tensors.push_back({fmt::format("small.{}", i), "U8", {1 + i * 613 % 5000}});
  }
  return tensors;
}

// With the top bit of every exponent clear, no BF16 is a NaN, which a conversion might change.
void write_noise(std::ofstream& file, uint64_t size) {
  std::mt19937_64 random(size);
  std::vector<uint64_t> words(MiB / sizeof(uint64_t));
  for (uint64_t done = 0; done < size; done += MiB) {
    std::ranges::generate(words, [&] { return random() & 0xBFFF'BFFF'BFFF'BFFF; });
    file << text_of(std::as_bytes(std::span(words))).substr(0, size - done);
  }
}

// Returns where the data starts.
uint64_t write_file(const std::string& path, const std::vector<Stored>& tensors) {
  json::CompactWriter json;
  json.begin_object();
  uint64_t end = 0;
  for (const Stored& tensor : tensors) {
    json.key(tensor.name)
        .begin_object()
        .field("dtype", tensor.dtype)
        .field("shape", tensor.shape)
        .field("data_offsets", Shape{end, end + tensor.size()})
        .end_object();
    end += tensor.size();
  }
  std::string header = json.end_object().take();
  header.resize(round_up(header.size(), 8), ' ');

  std::string length;
  append_bytes(length, uint64_t{header.size()});
  std::ofstream file(path, std::ios::binary);
  file << length << header;
  write_noise(file, end);
  if (!file.flush()) fail_errno("cannot write {} (TMPDIR chooses the place)", path);
  return length.size() + header.size();
}

}  // namespace

Sample::Sample(const std::string& path, uint64_t large_size) {
  const std::vector<Stored> tensors = plan(large_size);
  uint64_t offset = write_file(path, tensors);
  file_.emplace(path, IoMode::mmap);
  for (const Stored& tensor : tensors) {
    const Expected expected{tensor.name, tensor.dtype, {file_->mapping() + offset, tensor.size()}};
    offset += tensor.size();
    if (tensor.name == "large") {
      large = expected;
    } else {
      (tensor.name.starts_with("small") ? small : assorted).push_back(expected);
    }
    if (tensor.name == "matrix") add_views(expected.bytes);
  }
}

void Sample::add_views(Bytes matrix) {
  const auto at = [&](uint64_t row, uint64_t column) {
    return load<uint16_t>(matrix.data() + (row * columns + column) * sizeof(uint16_t));
  };
  const auto add = [&](const char* path, const char* dtype, uint64_t height, uint64_t width,
                       const auto& element) {
    std::string& bytes = made_.emplace_back();
    for (uint64_t i = 0; i < height * width; ++i)
      append_bytes(bytes, element(i / width, i % width));
    assorted.push_back({path, dtype, bytes_of(bytes)});
  };
  add("matrix[:,1of4]", "BF16", rows, columns / 4,
      [&](uint64_t i, uint64_t j) { return at(i, columns / 4 + j); });
  add("matrix.T", "BF16", columns, rows, [&](uint64_t i, uint64_t j) { return at(j, i); });
  add("matrix[::-3].f32", "F32", rows / 3, columns,
      [&](uint64_t i, uint64_t j) { return uint32_t{at(rows - 1 - 3 * i, j)} << 16; });
}

}  // namespace stfs::gpu_check
