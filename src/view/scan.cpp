#include "view/scan.h"

#include <algorithm>

#include "base/checked.h"
#include "base/parallel.h"
#include "base/scratch.h"
#include "base/sha256.h"
#include "view/tensor_content.h"

namespace stfs {

void scan(const Content& content, uint64_t offset, uint64_t length, const std::stop_token& stop,
          FunctionRef<void(Bytes)> visit) {
  const Scratch buffer(std::min(length, 256 * KiB));
  while (length > 0) {
    check_stop(stop);
    const MutableBytes piece = buffer.bytes().first(std::min(length, buffer.bytes().size()));
    content.read(offset, piece);
    visit(piece);
    offset += piece.size();
    length -= piece.size();
  }
}

std::string sha256_of(const Tensor& tensor, const std::stop_token& stop) {
  const TensorContent content(tensor);
  Sha256 hash;
  scan(content, 0, content.size(), stop, [&](Bytes piece) { hash.add(piece); });
  return hash.finish_hex();
}

Statistics statistics_of(Tensor tensor, const std::stop_token& stop, const Progress& progress) {
  constexpr uint64_t part_size = 16 * MiB;
  constexpr uint64_t parts_at_once = 256;

  if (is_packed(tensor.dtype())) tensor.convert_to(Dtype::bf16);
  const Dtype dtype = tensor.dtype();
  const TensorContent content(std::move(tensor));
  Statistics total;
  for (uint64_t done = 0; done < content.size(); done += part_size * parts_at_once) {
    std::vector<Statistics> parts(
        std::min(parts_at_once, divide_up(content.size() - done, part_size)));
    parallel_for(parts.size(), useful_cores(), [&](size_t i) {
      const uint64_t offset = done + i * part_size;
      scan(content, offset, std::min(part_size, content.size() - offset), stop, [&](Bytes piece) {
        parts[i].append(measure(dtype, piece.data(), piece.size() / width_of(dtype)));
      });
      if (progress) progress(parts[i].count);
    });
    for (const Statistics& part : parts) total.append(part);
  }
  return total;
}

Shape position_of(uint64_t index, Shape shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    const uint64_t length = shape[axis];
    shape[axis] = index % length;
    index /= length;
  }
  return shape;
}

}  // namespace stfs
