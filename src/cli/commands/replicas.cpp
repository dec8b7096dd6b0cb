#include "cli/commands/replicas.h"

#include "base/scratch.h"
#include "base/text.h"
#include "runtime/parallel.h"
#include "view/joined_elements.h"
#include "view/tensor_content.h"

namespace stfs {
namespace {

// The index of the first element whose bytes differ.
std::optional<uint64_t> first_difference(const Tensor& a, const Tensor& b) {
  const TensorContent left(a);
  const TensorContent right(b);
  const Scratch buffer(512 * KiB);
  const size_t half = buffer.bytes().size() / 2;
  for (uint64_t offset = 0; offset < left.size(); offset += half) {
    const MutableBytes x = buffer.bytes().first(std::min(half, left.size() - offset));
    const MutableBytes y = buffer.bytes().subspan(half, x.size());
    left.read(offset, x);
    right.read(offset, y);
    if (text_of(x) == text_of(y)) continue;
    return (offset + (std::ranges::mismatch(x, y).in1 - x.begin())) / width_of(a.dtype());
  }
  return std::nullopt;
}

// Empty if all agree.
std::string describe_disagreement(const JoinedElements& joined) {
  for (const auto& [replica, original] : joined.tiling().replicas()) {
    try {
      const std::shared_ptr<const Tensor> shown = joined.piece(original);
      const std::optional<uint64_t> index = first_difference(*shown, *joined.piece(replica));
      if (!index) continue;
      Shape position = position_of(*index, shown->layout.shape());
      for (size_t axis = 0; axis < position.size(); ++axis)
        position[axis] += joined.tiling().region_of(original)[axis].begin;
      return fmt::format("differs between its replicas, first at {}: {} is shown, and {} differs",
                         bracketed(position), joined.file_of(original).path(),
                         joined.file_of(replica).path());
    } catch (const Damage& damage) {
      return fmt::format("has a replica that cannot be read: {}", damage.what());
    }
  }
  return "";
}

}  // namespace

std::vector<std::string> compare_replicas(const Catalog& catalog) {
  std::set<const Elements*> removed;
  for (const Entry& entry :
       catalog.joined.empty() ? std::span<const Entry>() : catalog.filtered_out)
    removed.insert(JoinedElements::under(entry.tensor()));
  std::vector<std::string> sentences(catalog.joined.size());
  parallel_for(sentences.size(), [&](size_t i) {
    const JoinedElements* joined = JoinedElements::under(catalog.joined[i].tensor());
    if (removed.contains(joined)) return;
    if (const std::string phrase = describe_disagreement(*joined); !phrase.empty())
      sentences[i] =
          fmt::format("tensor {} {}", quote(catalog.full_name(catalog.joined[i])), phrase);
  });
  std::erase(sentences, "");
  return sentences;
}

}  // namespace stfs
